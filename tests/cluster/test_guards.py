"""What a cell refuses so that one mistake cannot stop it, or another cell, for good."""

import shutil
import time
from contextlib import closing

import pytest

import grainmesh
from grainmesh_api.addresses import Address
from grainmesh_api.errors import Error
from grainmesh_api.limits import MIB
from grainmesh_api.slots import slot_of
from grainmesh_consensus.etcd import joining, member
from grainmesh_consensus.log import Refused
from grainmesh_node.cell import checkpoints, mover
from grainmesh_node.state import commands
from grainmesh_node.state.cell import Place
from grainmesh_node.storage import keys, records
from grainmesh_node.storage.folder import DataFolder
from grainmesh_router.local.layout import new_layout
from tests.support.cluster_load import note
from tests.support.grains import item
from tests.support.hosted_cluster import etcd_of
from tests.support.nodes import opened, rows
from tests.support.processes import run_here


def test_a_malformed_proposal_never_reaches_the_log(cluster):
    name = cluster.namespace_in(0)
    prefix, heads = keys.prefix_of(name), {name: b"head"}
    for operation in (
        commands.Admit({"x" * 70_000: (1, b"head")}, None, True),
        commands.Admit({name: (1 << 40, b"head")}, None, True),
        commands.Fill(heads, {b"\0\0\0\1\xff": b""}, 0),
        commands.Fill(heads, {prefix + keys.STATE: b"\xc1"}, 0),
        commands.Fill(heads, {}, time.time_ns() // 1_000_000 + 3_600_000),
        commands.PutCatalog(cluster.cells.catalog.version + 1, b""),
        commands.SetModel(None, records.Model(b"id", "none", "", -1)),
    ):
        with pytest.raises(grainmesh.InvalidArgument):
            cluster.cells.client(0).propose(operation)
    assert note(cluster.connect(), "still serving", name)


def test_an_adoption_that_cannot_finish_is_abandoned(cluster):
    db, name = cluster.connect(timeout=2), cluster.namespace_in(1)
    cell, leftover = cluster.cells.client(1), keys.prefix_of(name) + keys.LASTING_ID
    cell.propose(commands.Admit({name: (1, b"head")}, None, False))
    cell.propose(commands.Fill({name: b"head"}, {leftover: b"half"}, 0))
    with pytest.raises(grainmesh.Unavailable, match="abandon-adoption"):
        db.count(namespace=name)
    abandoned = run_here("cluster", "abandon-adoption", "--server", cluster.address)
    assert abandoned.ok() == "Dropped 1 half-copied namespace.\n"
    assert db.count(namespace=name) == 0
    (node := cluster.node((1, 0))).log.barrier()
    assert rows(node.database, keys.prefix_of(name)) == {}


def test_pages_of_a_move_stay_small_when_one_entry_changes_large_grains(cluster):
    db, name, node = cluster.connect(), cluster.namespace_in(1), cluster.node((1, 0))
    cluster.cells.client(1).propose(commands.Leave(99, (slot_of(name),)))
    large = [item("event", content="x", padding=bytes([n]) * 900_000) for n in range(8)]
    db.add_batch(large, namespace=name)
    node.log.barrier()
    place, copied = Place(None), {}
    with node.database.read() as snapshot:
        for _ in range(20):
            page = mover.read_page(snapshot, 99, place)
            assert len(records.encode(page)) < 2 * MIB
            place = page.place
            copied |= page.writes
    assert copied == rows(node.database, keys.prefix_of(name))


def test_a_checkpoint_with_a_damaged_blob_is_not_taken(cluster, tmp_path):
    name, node = cluster.namespace_in(0), cluster.node((0, 0))
    note(cluster.connect((0, 0)), "sound", name)
    [(key, value)] = rows(node.database, keys.prefix_of(name) + keys.RECORD).items()
    node.database.write({key: value.replace(b"sound", b"wrong")})
    with closing(DataFolder(tmp_path / "new")) as folder:
        with pytest.raises(grainmesh.Unavailable, match="checkpoint is damaged"):
            checkpoints.receive(folder, checkpoints.send(node), lambda: True)
        assert not folder.rocksdb.exists()


def test_a_new_member_pointed_at_another_cell_evicts_nobody(cluster, tmp_path):
    other = cluster.config((0, 1))
    replicas = {"r0": cluster.config((1, 0)).address, "r1": other.address}
    with closing(etcd_of(0)) as etcd:
        before = etcd.members()
        with pytest.raises(Refused, match="belongs to cell 0"):
            joining.start_flags(tmp_path, "r0", replicas, (other.cluster, 1), may_found=True)
        assert etcd.members() == before


def test_a_dead_learner_makes_room_for_a_new_one(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(joining, "DEAD_LEARNER_S", 0.3)
    dead, new = map(Address.parse, new_layout(1, 2).nodes())
    config = cluster.config((0, 0))
    with closing(etcd_of(0)) as etcd:
        try:
            etcd.add_learner(member.peer_url(dead))
            replicas = {"r0": config.address, "r9": new}
            joining.start_flags(tmp_path, "r9", replicas, (config.cluster, 0), may_found=False)
            assert [m.peerURLs for m in etcd.members() if m.isLearner] == [[member.peer_url(new)]]
        finally:
            for learner in (m for m in etcd.members() if m.isLearner):
                etcd.remove_member(learner.ID)


def test_a_cursor_of_a_lost_history_is_refused(tmp_path):
    with opened(tmp_path / "lost") as (db, _):
        note(db, "shared")
    shutil.copytree(tmp_path / "lost", tmp_path / "recovered")
    with opened(tmp_path / "lost") as (db, _):
        note(db, "lost")
        watching = db.watch()
        shared, lost = next(watching).cursor, next(watching).cursor
    with opened(tmp_path / "recovered") as (db, _):
        other = note(db, "written instead")
        assert next(db.watch(shared)).hash == other
        with pytest.raises(Error, match="lost in a recovery"):
            next(db.watch(lost))
