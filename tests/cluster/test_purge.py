"""Purging every replica of a cluster, and its etcd members."""

import os
import shutil
import threading
from contextlib import closing

import pytest

import grainmesh
from grainmesh import Unavailable
from grainmesh_api.slots import slot_of
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_api.v1.service_pb2 import PurgeRequest
from grainmesh_consensus.etcd import entries, member
from grainmesh_consensus.etcd.client import Etcd
from grainmesh_consensus.etcd.reader import LOG_KEY
from grainmesh_node.cell import mover
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.state import commands
from grainmesh_router.admin import balancing
from tests.support.cluster_load import assert_sound, noise, under_load
from tests.support.hosted_cluster import etcd_of, hosted_cluster, kill_members, start_members
from tests.support.nodes import wait_until
from tests.support.processes import run_here
from tests.support.running_cluster import running_cluster
from tests.support.subjects import (
    IN_A_STORE,
    SUBJECT,
    assert_is_found,
    forget_all,
    scanner,
    store_bystander,
    store_subject,
)


def plan_move(cells, namespace):
    def plan(catalog):
        source = catalog.owners[slot := slot_of(namespace)]
        catalog.last_epoch += 1
        catalog.moves.add(epoch=catalog.last_epoch, source=source, target=1 - source, slots=[slot])

    cells.update(plan)


def test_no_folder_of_a_cluster_has_a_trace_after_a_purge(tmp_path):
    scan = scanner().scan
    with (
        running_cluster(tmp_path, "--embedder", "none") as up,
        grainmesh.connect(up.address) as db,
        closing(Cells([up.address])) as cells,
    ):
        cells.refresh()
        in_cell = {cells.catalog.owners[slot_of(f"ns{n}")]: f"ns{n}" for n in range(20)}
        names = [*in_cell.values(), "moves"]
        bystanders = {name: store_bystander(db, name) for name in names}
        for name in names:
            store_subject(db, name, batch_grains=100)
        plan_move(cells, "moves")
        balancing.await_moves(cells, lambda *_: None)
        for cell in (0, 1):
            for address in cells.catalog.cells[cell].replicas.values():
                channel = cells.link(address).channel
                epoch = channel.ask("GetStatus", pb.GetStatusRequest(), 30).log_epoch
                # Making a checkpoint moves RocksDB's log into a table.
                list(channel.stream("ReadCheckpoint", pb.ReadCheckpointRequest(log_epoch=epoch)))
            store_subject(db, in_cell[cell])
        assert_sound(cells)  # which brings Qdrant up to date

        # What failures leave: a dead proposer's part, a verifier's mark, and old member files.
        address = next(entry["address"] for entry in up.processes() if entry["role"] == "etcd")
        with closing(Etcd(address)) as etcd:
            etcd.put(LOG_KEY, entries.cut(os.urandom(12), [(SUBJECT + noise(99_000)).encode()])[0])
        cells.client(0).propose(commands.Mark(b"never verified"))
        folders = sorted(tmp_path.glob("cell-*/r*"))
        for leftover in (member.UNREAD_FOLDER + "0/db", "etcd/member/wal/0.wal.broken"):
            (folders[0] / leftover).parent.mkdir(exist_ok=True)
            (folders[0] / leftover).write_text(SUBJECT)

        assert len(folders) == 6
        everywhere = IN_A_STORE | {"etcd wal", "etcd db", "log part"}
        for folder in folders:
            wait_until(lambda folder=folder: scan(folder).keys() >= everywhere)
        assert db.forget_subject(SUBJECT, all_namespaces=True).count == 3 * 102 + 2 * 2
        assert scan(tmp_path).keys() >= everywhere

        with under_load(db, ["busy-0", "busy-1"]):
            with pytest.raises(grainmesh.Unavailable, match="salvage or delete"):
                db.purge()
            shutil.rmtree(folders[0] / f"{member.UNREAD_FOLDER}0")
            assert run_here("purge", "--server", up.address).ok() == "Purged.\n"
        assert scan(tmp_path) == {}
        db.purge(timeout=0)  # with nothing to do, its first answer is its last

        # A member comes back on what is left of its files, and a wiped one is sent no old entries.
        up.kill(0, 0, ["etcd"])
        up.kill(1, 0)
        shutil.rmtree(folders[3])
        up.command("start").ok()
        wait_until(lambda: all(r["state"] == "serving" for c in up.cells() for r in c["replicas"]))
        assert scan(tmp_path) == {}
        for name, bystander in bystanders.items():
            assert_is_found(db, bystander, name)


def test_a_purge_names_who_is_away_and_ends_when_they_are_back(cluster, tmp_path):
    db, name, scan = cluster.connect(), cluster.namespace_in(1), scanner().scan
    addresses = store_subject(db, name)
    cluster.node((1, 2)).log.barrier()
    cluster.stop((1, 2))
    forget_all(db, addresses, name)
    with pytest.raises(Unavailable, match="without replica r2 of cell 1"):
        db.purge()
    assert scan(cluster.config((1, 2)).data)

    cluster.start((1, 2))
    cluster.await_whole()
    kill_members((1, 1))
    with pytest.raises(Unavailable, match=r"without replica r1 of cell 1: .*etcd"):
        db.purge()
    start_members()
    cluster.await_whole()
    cluster.connect((0, 0)).purge()
    assert scan(tmp_path) == {}
    assert_sound(cluster.cells)


def test_a_purge_waits_for_the_move_whose_target_has_an_erased_grain(cluster, monkeypatch):
    db, name = cluster.connect(), cluster.namespace_in(0)
    addresses, read_page = store_subject(db, name), mover.read_page
    copied, may_go = threading.Event(), threading.Event()

    def held_after_the_copy(snapshot, epoch, place):
        if place.key is None:
            copied.set()
            if not may_go.is_set():
                raise Unavailable("held", reason="ERR_NOT_READY")
        page = read_page(snapshot, epoch, place)
        page.complete &= may_go.is_set()
        return page

    monkeypatch.setattr(mover, "read_page", held_after_the_copy)
    plan_move(cluster.cells, name)
    assert copied.wait(60)
    forget_all(db, addresses, name)
    token = cluster.cells.client(0).ask("Purge", PurgeRequest()).token
    may_go.set()
    while token:
        token = cluster.cells.client(1).ask("Purge", PurgeRequest(token=token)).token
    assert scanner().scan(cluster.config((0, 0)).data.parent.parent) == {}


def test_a_cell_purges_by_itself_and_defragments_one_member_at_a_time(tmp_path, monkeypatch):
    defragment, turn, overlaps = Etcd.defragment, threading.Lock(), []

    def watched(etcd):
        with closing(etcd_of(0)) as other:
            overlaps.append(turn.locked() or other.try_lock(b"defragmenting") is not None)
        with turn:
            defragment(etcd)

    monkeypatch.setattr(Etcd, "defragment", watched)
    with hosted_cluster(tmp_path, purge_after_s=0) as cluster:
        db, name, scan = cluster.connect(), cluster.namespace_in(0), scanner().scan
        address = db.add("event", {"content": SUBJECT}, namespace=name)
        assert "etcd wal" in scan(tmp_path)
        db.forget(address, namespace=name)
        for ledger in [cluster.node((0, replica)).purger.ledger for replica in range(3)]:
            wait_until(lambda ledger=ledger: ledger.purged)
        assert scan(tmp_path) == {}
        assert len(overlaps) >= 3
        assert not any(overlaps)


def test_a_replica_that_comes_back_from_an_old_copy_purges_its_own_folder(cluster, tmp_path):
    db, name, scan = cluster.connect(), cluster.namespace_in(0), scanner().scan
    addresses, folder = store_subject(db, name), cluster.config((0, 2)).data
    cluster.node((0, 2)).log.barrier()
    cluster.stop((0, 2))
    parts = ("rocksdb", "bm25-index")
    for part in parts:
        shutil.copytree(folder / part, tmp_path / "copy" / part)
    cluster.start((0, 2))
    cluster.await_whole()
    forget_all(db, addresses, name)
    db.purge()

    cluster.stop((0, 2))
    for part in parts:
        shutil.rmtree(folder / part)
        (tmp_path / "copy" / part).rename(folder / part)
    assert scan(folder).keys() >= {"rocksdb table", "bm25 terms"}
    replica = cluster.start((0, 2))
    ledger = cluster.node((0, 2)).purger.ledger
    wait_until(lambda: ledger.purged)
    assert (replica.status().restores, scan(folder)) == (1, {})
