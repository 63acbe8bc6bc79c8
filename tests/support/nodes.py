"""An embedded client together with the node behind it, for tests that look inside."""

import time
from contextlib import contextmanager

import grainmesh
from grainmesh_node.node import Node


@contextmanager
def opened(folder, embedder="none", **options):
    node = Node(folder, embedder=embedder, **options)
    with grainmesh.Client(node) as db:
        yield db, node


def rows(database, prefix=b""):
    with database.latest() as snapshot:
        return {prefix + rest: value for rest, value in snapshot.items(prefix)}


def wait_until(condition):
    """The deadline only turns a hang into a failure."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
