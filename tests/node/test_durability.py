"""An acknowledged write is on disk, and nobody sees one that is not."""

import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import islice

import pytest

import grainmesh
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage import database
from grainmesh_node.storage.database import Database
from tests.support.grains import hashes
from tests.support.nodes import opened, wait_until

NOTE = {"content": "note"}


class Disk:
    """Tracks how much of the WAL RocksDB itself has synced, since kill -9 keeps the page cache."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.synced_bytes, self.syncs = folder, 0, 0
        self.reached, self.proceed = threading.Event(), threading.Event()
        self.proceed.set()
        options, sync = database._options(), Database.sync
        options.enable_statistics()

        def watched(rocks):
            self.reached.set()
            self.proceed.wait()
            (wal,) = (folder / "rocksdb").glob("*.log")
            size_bytes = wal.stat().st_size
            sync(rocks)
            # "rocksdb.dbstats" counts only the syncs that are part of a write.
            report = rocks.statistic("rocksdb.options-statistics")
            syncs = int(re.search(r"rocksdb.wal.synced COUNT : (\d+)", report)[1])
            if syncs > self.syncs:
                self.synced_bytes, self.syncs = size_bytes, syncs

        monkeypatch.setattr(database, "_options", lambda: options)
        monkeypatch.setattr(Database, "sync", watched)
        self._monkeypatch = monkeypatch

    def hold_next_sync(self):
        self.reached.clear()
        self.proceed.clear()

    def cut_power(self):
        """A copy of the store with only what was synced."""
        copy = self.folder.with_name("after the cut")
        shutil.copytree(self.folder / "rocksdb", copy / "rocksdb")
        shutil.copy(self.folder / "grainmesh.format", copy)
        os.truncate(*(copy / "rocksdb").glob("*.log"), self.synced_bytes)
        return copy

    def survivors(self, copy):
        self._monkeypatch.undo()
        with opened(copy) as (db, _):
            found = db.recall("note", k=100)
            assert db.count() == len(found)
            return {*hashes(found)}


@pytest.fixture
def disk(tmp_path, monkeypatch):
    return Disk(tmp_path / "data", monkeypatch)


@pytest.mark.parametrize("skip_sync", [False, True], ids=["as it is", "with a planted fault"])
def test_every_acknowledged_write_survives_a_power_cut(disk, monkeypatch, skip_sync):
    if skip_sync:
        monkeypatch.setattr(Machine, "sync", lambda _: None)
    with opened(disk.folder) as (db, _):
        before = disk.syncs
        acknowledged = {db.add("event", NOTE) for _ in range(10)}
        assert disk.syncs - before == (0 if skip_sync else 10)
        copy = disk.cut_power()
    assert disk.survivors(copy) == (set() if skip_sync else acknowledged)


def test_no_acknowledgement_and_no_read_before_the_sync(disk):
    with opened(disk.folder) as (db, _), ThreadPoolExecutor(5) as pool:
        first = db.add("event", NOTE)
        disk.hold_next_sync()
        try:
            write = pool.submit(db.add, "event", NOTE)
            assert disk.reached.wait(60)
            reads = [
                pool.submit(db.count),
                pool.submit(lambda: len(list(db.scan()))),
                pool.submit(lambda: len(db.recall("note"))),
                pool.submit(lambda: db.namespaces()[0].grains),
            ]
            assert db.count(namespace="other") == 0
            copy = disk.cut_power()
            early, _ = wait([write, *reads], timeout=0.2)
            assert write not in early and all(read.result() == 1 for read in early)
        finally:
            disk.proceed.set()
        assert write.result() and db.count() == 2
    assert disk.survivors(copy) == {first}


def test_concurrent_writers_share_a_sync(disk):
    with opened(disk.folder) as (db, node), ThreadPoolExecutor(20) as pool:
        before = disk.syncs
        disk.hold_next_sync()
        try:
            writes = [pool.submit(db.add, "event", NOTE)]
            assert disk.reached.wait(60)
            writes += [pool.submit(db.add, "event", NOTE) for _ in range(19)]
            wait_until(lambda: len(node.log._group._queue) == 19)
        finally:
            disk.proceed.set()
        assert len({write.result() for write in writes}) == 20
        assert disk.syncs - before == 2


@pytest.mark.parametrize("error", [OSError("disk full"), grainmesh.Unavailable("disk full")])
def test_a_failed_sync_stops_the_store(tmp_path, monkeypatch, error):
    def fail(_):
        raise error

    with opened(tmp_path) as (db, _):
        first = db.add("event", NOTE)
        with monkeypatch.context() as patch:
            patch.setattr(Database, "sync", fail)
            with pytest.raises(grainmesh.Unavailable, match="disk full"):
                db.add("event", NOTE)
        for call in (lambda: db.add("event", NOTE), db.count, lambda: db.recall("note")):
            with pytest.raises(grainmesh.Unavailable, match=r"failed \(disk full\); open it again"):
                call()
    with opened(tmp_path) as (db, _):
        assert first in hashes(db.recall("note"))


WRITER = """
import os, sys, grainmesh
from concurrent.futures import ThreadPoolExecutor

db = grainmesh.open(sys.argv[1], embedder="none")

def write(number):
    word = f"r{sys.argv[2]}n{number}"
    address = db.add("event", {"content": word}, vector=[1, number, 0, 0])
    os.write(1, f"{address} {word}\\n".encode())

list(ThreadPoolExecutor(4).map(write, range(5000)))
"""


def test_after_kill_9_every_acknowledged_grain_is_searchable(tmp_path):
    acknowledged = {}
    for run, lines in enumerate((300, 40)):
        command = [sys.executable, "-c", WRITER, tmp_path, str(run)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            try:
                acknowledged.update(map(str.split, islice(writer.stdout, lines)))
            finally:
                writer.kill()
            acknowledged.update(map(str.split, writer.stdout))
        assert writer.returncode == -9
    assert len(acknowledged) >= 340
    with opened(tmp_path) as (db, _):
        for address, word in acknowledged.items():
            assert hashes(db.recall(word, mode="keyword")) == [address]
        addresses = list(acknowledged)
        for start in range(0, len(addresses), 1000):
            some = addresses[start : start + 1000]
            found = db.recall(vector=[1, 0, 0, 0], where={"hash": {"in": some}}, k=1000)
            assert {*hashes(found)} == {*some}
