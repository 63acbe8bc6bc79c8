"""A disk that is nearly or wholly full, under an embedded store and a single server."""

import time

import pytest

import grainmesh
from grainmesh_api.limits import MIB
from grainmesh_node.storage import room
from tests.support.backups import backup, last_error, restore
from tests.support.clients import client_for
from tests.support.clocks import refused, timed
from tests.support.cluster_load import noise, note
from tests.support.disks import FULL, NEARLY_FULL, real_disk, reported_disk
from tests.support.embedding_server import embedding_server
from tests.support.grains import hashes, item
from tests.support.nodes import opened, wait_until
from tests.support.processes import run_here

GIB = 1024 * MIB


@pytest.fixture(params=[reported_disk, real_disk])
def disk(request, tmp_path):
    with request.param(tmp_path) as found:
        yield found


def full():
    return refused(grainmesh.Unavailable, "ERR_DISK_FULL")


def check_reads(db, address):
    assert db.get(address).fields["content"] == "green tea"
    assert hashes(db.recall("tea", mode="keyword")) == [address]
    assert hashes(db.recall(vector=[1, 0], mode="vector", k=1)) == [address]


@pytest.mark.parametrize("interface", ["embedded", "server"])
def test_writes_stop_and_resume_while_reads_and_erasures_go_on(disk, interface):
    with client_for(interface, disk.path / "data") as db:
        kept, *doomed = (
            note(db, words, vector=[1, n]) for n, words in enumerate(["green tea", "a", "b"])
        )
        db.add("event", {"content": "his", "user_id": "john"})
        note(db, "scratch", "scratch")

        disk.leave(NEARLY_FULL)
        with pytest.raises(grainmesh.Unavailable, match=r"nearly full: it has \d+ MiB free"):
            note(db, "refused")
        for write in (
            lambda: db.supersede(kept, {"content": "refused"}),
            lambda: db.tasks.create("refused"),
        ):
            with full():
                write()
        assert db.forget_subject("john").count == db.drop_namespace("scratch").count == 1
        db.purge()
        db.forget(doomed[0])
        check_reads(db, kept)

        disk.leave(FULL)
        with full():
            db.forget(doomed[1])
        with pytest.raises(grainmesh.Unavailable, match=r"purge failed.*nearly full"):
            db.purge()
        check_reads(db, kept)

        disk.clear()
        later = note(db, "later")
        db.purge()
        assert hashes(db.scan()) == [later, doomed[1], kept]
        assert hashes(db.recall("later", mode="keyword")) == [later]
    run_here("verify", "--data", disk.path / "data").ok()


def test_what_runs_in_the_background_waits_on_a_full_disk(disk):
    with timed(disk.path / "data", int(time.time() * 1000), ticks=True) as store:
        db, node = store.db, store.node
        ballot = db.ballots.open("ship", voters=["did:key:ann"], duration=10)
        wait_until(lambda: node.views.texts.durable_index == node.machine.applied)
        with node.views.texts._lock:  # so that this write is still to be indexed
            kept = note(db, "green tea", vector=[1, 0])
            disk.leave(FULL)
        applied, store.now_ms = node.machine.applied, store.now_ms + 20_000
        time.sleep(0.7)  # past a round of the ticker and of both indexes
        assert node.views.texts.durable_index < node.machine.applied == applied
        check_reads(db, kept)

        disk.clear()
        wait_until(lambda: db.ballots.get(ballot).outcome)
        wait_until(lambda: node.views.texts.durable_index == node.machine.applied)
        assert node.verify().problems == []


def test_keyword_search_outlasts_a_disk_that_fills_between_two_looks(tmp_path, monkeypatch):
    with real_disk(tmp_path) as disk, opened(tmp_path / "data") as (db, node):
        texts, old = node.views.texts, note(db, "black tea")
        wait_until(lambda: texts.durable_index == node.machine.applied)
        with monkeypatch.context() as patch:
            patch.setattr(room.Room, "is_spent", False)
            with texts._lock:
                kept = note(db, "green tea", vector=[1, 0])
                db.forget(old)
                disk.leave(FULL)
            wait_until(lambda: texts._starved)
            check_reads(db, kept)
        disk.clear()
        wait_until(lambda: texts.durable_index == node.machine.applied)
        check_reads(db, kept)
        assert node.verify().problems == []


def test_a_store_closes_on_a_full_disk_and_opens_on_a_nearly_full_one(disk):
    with grainmesh.open(disk.path / "data", embedder="none") as db:
        kept = note(db, "green tea", vector=[1, 0])
        disk.leave(FULL)
    disk.clear()
    disk.leave(NEARLY_FULL)
    with grainmesh.open(disk.path / "data", embedder="none") as db:
        check_reads(db, kept)


def test_a_store_that_fills_its_own_disk_can_erase_its_way_out(tmp_path):
    text = noise(500_000)
    with real_disk(tmp_path, 160 * MIB), grainmesh.open(tmp_path / "data", embedder="none") as db:
        kept, written = note(db, "green tea", vector=[1, 0]), 0
        with full():
            for written in range(400):
                db.add(
                    "event",
                    {"content": "bulk", "context": {"n": written, "x": text}},
                    namespace="bulk",
                )
        assert db.count(namespace="bulk") == written > 20
        check_reads(db, kept)
        db.drop_namespace("bulk")
        db.purge()
        db.add_batch([item("event", content="bulk", context={"x": text})] * 10, namespace="bulk")


def test_vectors_wait_for_room(tmp_path, monkeypatch):
    monkeypatch.setattr("grainmesh_node.embedding.backlog._RETRY_S", 0.01)
    with (
        reported_disk(tmp_path) as disk,
        embedding_server(8) as model,
        opened(tmp_path, model.source) as (db, node),
    ):
        with node._backlog._changed:  # so that its worker does not get to it first
            kept = note(db, "green tea")
            disk.leave(NEARLY_FULL)
        with full():
            db.flush()
        hits = db.recall("tea")
        assert (hashes(hits), hits.pending) == ([kept], 1)
        disk.clear()
        wait_until(lambda: not db.recall("tea").pending)


def test_a_write_needs_room_for_itself(tmp_path):
    with reported_disk(tmp_path) as disk, grainmesh.open(tmp_path, embedder="none") as db:
        disk.leave(257 * MIB)
        with full():
            note(db, noise(900_000))
        note(db, "small")


def test_a_backup_needs_no_room_of_its_store_and_leaves_some_where_it_goes(tmp_path):
    with reported_disk(tmp_path) as disk:
        with client_for("server", tmp_path / "data") as db:
            note(db, "kept")
            disk.leave(FULL, tmp_path / "data")
            there = ("--server", db._backend._peer.address)
            assert backup(tmp_path / "saved", *there).json()["grains"] == 1
            disk.leave(FULL)
            assert "nearly full" in backup(tmp_path / "no", *there).refusal()
        assert "nearly full" in last_error(restore(tmp_path / "saved", "--data", tmp_path / "new"))
        assert not (tmp_path / "no").exists()
        assert list((tmp_path / "new").iterdir()) == []


@pytest.mark.parametrize(
    ("total", "tables", "reserve"),
    [
        (GIB, 0, 256 * MIB),
        (GIB, 200 * MIB, 456 * MIB),
        (2000 * GIB, 10 * MIB, 266 * MIB),
        (2000 * GIB, 500 * GIB, 2304 * MIB),
        (64 * MIB, 0, 16 * MIB),
    ],
)
def test_the_reserve_follows_the_store_and_not_the_disk(monkeypatch, total, tables, reserve):
    monkeypatch.setattr(room, "disk_usage", lambda _: (total, 0, total))
    reading = room.measure(None, tables)
    assert reading.floor_bytes + reading.rewrite_bytes < reading.reserve_bytes == reserve
