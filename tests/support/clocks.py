"""For tests of rules: a store whose time moves only when the test moves it, and races on it."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier
from unittest.mock import patch

import pytest

import grainmesh
from grainmesh_api import request_ids
from grainmesh_node.node import Node
from grainmesh_node.role import Alone
from grainmesh_node.state import commands
from grainmesh_node.storage.namespace import NamespaceKeys, latest_state

START_MS = 1_800_000_000_000


class Stopped(Alone):
    def __init__(self, now_ms, ticks):
        self.now_ms, self._ticks = now_ms, ticks

    def tick_delay_ms(self):
        return 0 if self._ticks else 2**60


class Timed:
    """Without `ticks` the node's own ticker logs nothing, so that a test decides what fires."""

    def __init__(self, folder, now_ms, ticks):
        self.now_ms = now_ms
        role = Stopped(lambda: self.now_ms, ticks)
        self.node = Node(folder, embedder="none", role=role)
        self.db = grainmesh.Client(self.node)

    def advance(self, seconds, namespace="default"):
        """Returns how many ticks it took to fire all that came due."""
        self.now_ms += round(seconds * 1000)
        return tick(self.node, self.now_ms, namespace)

    def request_id(self):
        return request_ids.mint(self.now_ms)

    def together(self, *steps):
        """Logs the calls of SDK operations as one entry. A refused one gives its error."""
        return self.node.write_all([next(step) for step in steps])


def tick(node, time_ms, namespace="default"):
    ticks = 0
    while 0 < latest_state(node.database, namespace).due_ms <= time_ms:
        node.log.append([commands.pack(commands.Tick(), namespace, time_ms)])
        ticks += 1
    return ticks


@contextmanager
def timed(folder, now_ms=START_MS, ticks=False):
    store = Timed(folder, now_ms, ticks)
    with store.db:
        yield store


@contextmanager
def records_read():
    """Counts the grains that are loaded in the block, as a measure of cost without a clock."""
    load, count = NamespaceKeys.record, Counter()

    def counted(space, seq):
        count["records"] += 1
        return load(space, seq)

    with patch.object(NamespaceKeys, "record", counted):
        yield count


def race(attempt, entrants):
    """Runs the attempt for each entrant at once. A refused one gives its error."""
    gate = Barrier(len(entrants))

    def run(entrant):
        gate.wait()
        try:
            return attempt(entrant)
        except grainmesh.Error as error:
            return error

    with ThreadPoolExecutor(len(entrants)) as threads:
        return list(threads.map(run, entrants))


@contextmanager
def refused(kind, reason=None, field=None):
    with pytest.raises(kind) as raised:
        yield
    assert reason in (None, raised.value.reason)
    assert field in (None, raised.value.field)
