"""A cell that has lost two of its three replicas for good."""

import shutil
import socket
from contextlib import closing

import pytest

import grainmesh
from grainmesh_consensus.etcd import entries, member
from grainmesh_consensus.etcd.client import Etcd
from grainmesh_consensus.etcd.reader import LOG_KEY
from grainmesh_router.local import layout as layouts
from grainmesh_router.local.processes import replica_arguments
from tests.support.cluster_load import note
from tests.support.nodes import outdate, wait_until
from tests.support.processes import run_here
from tests.support.running_cluster import running_cluster


@pytest.mark.parametrize("command", ["cluster", "node"])
def test_recovery_keeps_the_entries_that_only_a_surviving_member_has(tmp_path, command):
    with (
        running_cluster(tmp_path, "--cells", 1, "--embedder", "none") as up,
        grainmesh.connect(up.address) as db,
    ):
        config = layouts.load(tmp_path).config(tmp_path, 0, 1)
        member_address = member.client_address(config.address).loopback()
        added = [note(db, "applied by the survivor")]
        up.kill(0, 1, ["node"])
        added += [note(db, f"only in its member {number}") for number in range(5)]
        with closing(Etcd(str(member_address))) as etcd:
            etcd.put(b"later", b"")  # a member stores the commit mark with its next entry
        assert "stop `grainmesh cluster up` first" in up.command("recover", "--cell", 0).refusal()
    for lost in ("r0", "r2"):
        shutil.rmtree(tmp_path / "cell-0" / lost)
    if command == "cluster":
        outdate(config.data)  # which a recovery mends too

    def recover():
        if command == "cluster":
            return up.command("recover", "--cell", 0)
        return run_here("node", *replica_arguments(config), "--recover")

    # A member that started without a quorum listens, and answers nothing.
    with socket.create_server(member_address):
        assert "is running; stop the cell" in recover().refusal()
    assert recover().ok().startswith("The cell now rests on r1")
    with running_cluster(tmp_path) as up, grainmesh.connect(up.address) as db:
        up.command("start").ok()
        added.append(note(db, "after the recovery"))
        assert [grain.hash for grain in db.scan()] == added[::-1]
        assert run_here("verify", "--data", tmp_path).ok().count("sound") == 3


def test_recovery_says_how_many_entries_it_could_not_reach(tmp_path):
    with running_cluster(tmp_path, "--cells", 1, "--replicas", 1, "--embedder", "none") as up:
        with grainmesh.connect(up.address) as db:  # the cell logs its leader and members by itself
            wait_until(lambda: db.count(namespace=grainmesh.SYSTEM_NAMESPACE) == 2)
        up.kill(0, 0, ["node"])
        address = member.client_address(layouts.load(tmp_path).config(tmp_path, 0, 0).address)
        with closing(Etcd(str(address))) as etcd:
            for _ in range(3):
                etcd.put(LOG_KEY, entries.cut(bytes(entries.BATCH_ID_BYTES), [])[0])
            etcd.compact(etcd.get(LOG_KEY).mod_revision)
            etcd.put(b"later", b"")
    assert up.command("recover", "--cell", 0).ok().startswith("Warning: 3 entries are lost")


def test_a_state_from_before_a_move_is_refused_and_can_be_adopted(tmp_path):
    old, names = tmp_path / "old", [f"ns{number}" for number in range(8)]
    with (
        running_cluster(old, "--cells", 2, "--replicas", 1, "--embedder", "none") as up,
        grainmesh.connect(up.address) as db,
    ):
        added = {name: [note(db, "early", name)] for name in names}
    shutil.copytree(old / "cell-1", tmp_path / "stale")
    with running_cluster(old) as up, grainmesh.connect(up.address) as db:
        up.command("drain", "--cell", 1).ok()
        for name in names:
            added[name].insert(0, note(db, "late", name))
    shutil.rmtree(old / "cell-1")
    (tmp_path / "stale").rename(old / "cell-1")
    assert "no longer fits the other cells" in up.command("recover", "--cell", 1).refusal()
    with (
        running_cluster(
            tmp_path / "new", "--cells", 1, "--replicas", 1, "--embedder", "none"
        ) as up,
        grainmesh.connect(up.address) as db,
    ):
        for cell in ("cell-0", "cell-1"):
            up.command("adopt", old / cell / "r0").ok()
        assert {name: [g.hash for g in db.scan(namespace=name)] for name in names} == added
