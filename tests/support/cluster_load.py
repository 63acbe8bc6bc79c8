"""Writes and checks that cluster tests share."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

from grainmesh_router.admin.verifying import verify_cell
from tests.support.nodes import wait_until

_MAX_WRITES = 20_000


def note(db, content, namespace="default", **options):
    return db.add("event", {"content": content}, namespace=namespace, **options)


def noise(size_bytes):
    """Text that does not compress."""
    return random.Random(size_bytes).randbytes(size_bytes // 2).hex()


def changes(db, count, *args, **options):
    return list(islice(db.watch(*args, **options), count))


def assert_sound(cells):
    cells.refresh()
    for cell in cells.catalog.cells:
        findings = verify_cell(cells, cell)
        assert [problem for finding in findings for problem in finding.problems] == []
        assert len({(finding.index, finding.digest) for finding in findings}) == 1


@contextmanager
def under_load(db, namespaces):
    """Adds grains throughout the block. Each must then be there once, and in order.

    The block gets a function that waits until every namespace has had a few more.
    """
    written, stop = {name: [] for name in namespaces}, threading.Event()

    def write(name):
        while len(written[name]) < _MAX_WRITES and not stop.wait(0.02):
            written[name].append(note(db, f"load {len(written[name])}", name))

    def await_more():
        wanted = {name: len(added) + 3 for name, added in written.items()}
        wait_until(
            lambda: (
                any(writer.done() and writer.result() for writer in writers)
                or all(len(written[name]) >= wanted[name] for name in wanted)
            )
        )

    with ThreadPoolExecutor(len(written)) as pool:
        writers = [pool.submit(write, name) for name in written]
        try:
            await_more()
            yield await_more
            await_more()
        finally:
            stop.set()
    for writer in writers:
        writer.result()
    for name, added in written.items():
        assert db.count(namespace=name) == len(added)
        assert [change.hash for change in changes(db, len(added), namespace=name)] == added
