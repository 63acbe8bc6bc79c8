"""An embedded client together with the node behind it, for tests that look inside."""

import time
from contextlib import closing, contextmanager

import msgspec

import grainmesh
from grainmesh_node.node import Node
from grainmesh_node.state import cell_keys
from grainmesh_node.state.cell import OLDEST_FEATURE
from grainmesh_node.storage import keys, records
from grainmesh_node.storage.database import Database


@contextmanager
def opened(folder, embedder="none", **options):
    node = Node(folder, embedder=embedder, **options)
    with grainmesh.Client(node) as db:
        yield db, node


def rows(database, prefix=b""):
    with database.latest() as snapshot:
        return {prefix + rest: value for rest, value in snapshot.items(prefix)}


def outdate(folder):
    """Makes a stopped replica one of a cell whose rules this release no longer has."""
    with closing(Database(folder / "rocksdb")) as database:
        cell = msgspec.structs.replace(cell_keys.cell(database.get), feature=OLDEST_FEATURE - 1)
        database.write({keys.CELL: records.encode(cell)})


def wait_until(condition):
    """The deadline only turns a hang into a failure.

    A costly condition is asked less often, or it would take the CPU from what it waits for.
    """
    deadline = time.monotonic() + 60
    while True:
        spent_s = time.thread_time()
        if condition():
            return
        assert time.monotonic() < deadline
        time.sleep(min(0.002 + 10 * (time.thread_time() - spent_s), 0.25))
