"""A cluster of real processes, through the command line."""

import shutil

import grainmesh
from grainmesh_api.slots import SLOTS, slot_of
from grainmesh_router.local import layout as layouts
from grainmesh_router.local.processes import replica_arguments
from tests.support.cluster_load import note, under_load
from tests.support.nodes import wait_until
from tests.support.processes import finish, run_here, start
from tests.support.running_cluster import has_ended, running_cluster
from tests.support.shared import shared_file

NAMES = [f"team-{number}" for number in range(4)]


def test_a_cluster_grows_and_shrinks_under_load_and_comes_back(tmp_path):
    with (
        running_cluster(tmp_path, "--cells", 1, "--embedder", "none", "--log-window", 0) as up,
        grainmesh.connect(up.address) as db,
    ):
        listed = up.processes()
        assert {tuple(entry) for entry in listed} == {("role", "cell", "replica", "pid", "address")}
        assert sorted(entry["role"] for entry in listed) == ["etcd"] * 3 + ["node"] * 3 + ["router"]
        assert "already up" in up.command("up", "--port", up.address.split(":")[1]).refusal()

        with under_load(db, NAMES):
            up.command("add-cell", "--replicas", 1).ok()
            assert up.command("rebalance").ok() == "Moved 512 slots.\n"
            assert [cell["slots"] for cell in up.cells()] == [512, 512]
            assert up.command("add-replica", "--cell", 1).ok() == "Added r1 to cell 1.\n"
            up.command("remove-replica", "--cell", 1, "--replica", "r0").ok()
            up.kill(0, 0)
            up.command("replace-replica", "--cell", 0, "--replica", "r0").ok()
            assert "drain it first" in up.command("remove-cell", "--cell", 1).refusal()
            up.command("drain", "--cell", 1).ok()
            up.command("remove-cell", "--cell", 1).ok()

        grains = sum(found.grains for found in db.namespaces())
        assert run_here("verify", "--data", tmp_path).ok().count("sound") == 3
        [cell] = up.cells()
        assert (cell["slots"], cell["grains"]) == (1024, grains)
        assert [(r["name"], r["voter"]) for r in cell["replicas"]] == [
            (name, True) for name in ("r1", "r2", "r3")
        ]
        # The last move's Consensus grain may still be on its way.
        wait_until(lambda: [r["lag"] for r in up.cells()[0]["replicas"]] == [0, 0, 0])
        assert {"leader", "lag", "slots", "disk", "r3"} <= set(up.command("status").ok().split())
        listed = up.processes()
    assert all(has_ended(entry["pid"]) for entry in listed)

    with running_cluster(tmp_path) as up, grainmesh.connect(up.address) as db:
        assert sum(found.grains for found in db.namespaces()) == grains
        assert db.describe().dimensions == 0


def test_a_wiped_replica_0_rejoins_and_never_founds_a_second_cell(tmp_path):
    with (
        running_cluster(tmp_path, "--cells", 1, "--embedder", "none") as up,
        grainmesh.connect(up.address) as db,
    ):
        added, before = note(db, "kept"), up.processes()
        up.kill(0, 0)
        note(db, "while it is down")
        assert up.cells()[0]["replicas"][0]["state"] == "down"
        assert up.processes() == before
        shutil.rmtree(tmp_path / "cell-0" / "r0")
        up.command("start").ok()
        assert run_here("verify", "--data", tmp_path).ok().count("sound") == 3

    shutil.rmtree(tmp_path / "cell-0" / "r0")
    arguments = replica_arguments(layouts.load(tmp_path).config(tmp_path, 0, 0))
    alone = start("member", *arguments)
    try:
        assert "waits to be taken in" in alone.stderr.readline()
    finally:
        alone.terminate()
        finish(alone)
    assert not (tmp_path / "cell-0" / "r0" / "etcd").exists()
    with running_cluster(tmp_path) as up:
        up.command("start").ok()
        with grainmesh.connect(up.cells()[0]["replicas"][0]["address"]) as db:
            assert db.get(added).hash == added
            assert db.count() == 2


def test_locomo_is_imported_and_recalled_while_a_leader_is_killed(tmp_path):
    turns = shared_file("locomo-turns.jsonl")
    question = "When did Caroline go to the LGBTQ support group?"
    with running_cluster(tmp_path) as up, grainmesh.connect(up.address) as db:
        owner = int(slot_of("conv-26") >= SLOTS // 2)
        leader = int(up.cells()[owner]["leader"][1:])
        importing = start("import", turns, "--server", up.address)
        try:
            wait_until(lambda: db.count(namespace="conv-26"))
            up.kill(owner, leader)
        finally:
            finish(importing).ok()
        assert sum(found.grains for found in db.namespaces()) == len(
            turns.read_bytes().splitlines()
        )
        where = ("--namespace", "conv-26", "--server", up.address)
        recalled = run_here("recall", question, "-k", 3, *where)
        assert "turn=D1:3 " in recalled.ok()
        assert db.recall(question, namespace="conv-26").pending == 0
