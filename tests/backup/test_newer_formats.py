"""What a later release wrote is refused, and not a byte changes. For backups, see test_folders."""

import json
import shutil
from contextlib import closing

import msgspec
import pytest

import grainmesh
from grainmesh_consensus.etcd import entries
from grainmesh_consensus.etcd.entries import Entry, Position
from grainmesh_consensus.etcd.follower import Follower
from grainmesh_consensus.log import Refused
from grainmesh_node.cell import checkpoints, mover
from grainmesh_node.state import commands
from grainmesh_node.state.cell import SUPPORTED_FEATURE
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage import keys
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.folder import DataFolder
from grainmesh_router.admin import balancing
from grainmesh_router.backup import sources, taking
from grainmesh_router.local import layout as layouts
from tests.support.backups import contents, last_error
from tests.support.cluster_load import note
from tests.support.hosted_cluster import hosted_cluster
from tests.support.nodes import opened, rows, wait_until
from tests.support.processes import run, run_here

REPLICA = ("--cluster=c", "--cell=0", "--name=r0", "--replicas=r0=127.0.0.1:1")


@pytest.fixture
def newer(sample, tmp_path):
    folder = shutil.copytree(sample.store, tmp_path / "newer")
    (folder / "grainmesh.format").write_text("3\n")
    (folder / "grainmesh.lock").unlink(missing_ok=True)
    return folder


def test_no_command_touches_a_newer_folder(sample, newer, tmp_path):
    before = contents(tmp_path)
    for words in (
        ("add", "event", "content=x"),
        ("verify",),
        ("reindex",),
        ("purge",),
        ("backup", tmp_path / "saved"),
        ("restore", sample.saved),
    ):
        assert "data format 3" in last_error(run_here(*words, "--data", newer))
    assert "data format 3" in run("member", *REPLICA, "--data", newer).err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("what", ["layout", "replica"])
def test_a_newer_cluster_folder_starts_nothing(newer, tmp_path, what):
    (folder := tmp_path / "cluster").mkdir()
    layouts.write_json(path := folder / layouts.FILE, layouts.new_layout(1, 3))
    if what == "layout":
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2, "novel": True}))
    else:
        shutil.copytree(newer, layouts.replica_folder(folder, 0, 1))
    before = contents(folder)
    assert "format 2" in run("cluster", "up", "--data", folder, "--port=0").err
    assert contents(folder) == before


def test_a_newer_log_entry_is_not_applied(tmp_path):
    def entry(index, *operations):
        [value] = entries.cut(bytes(12), [commands.pack(o, "", 5) for o in operations])
        return Entry(Position(index, index), value)

    later = entry(2, commands.Mark(b"x"))
    for number, unknown in enumerate(
        (
            later._replace(value=bytes([entries.FORMAT + 1]) + later.value[1:]),
            entry(2, commands.Mark(b"x"), commands.RaiseFeature(SUPPORTED_FEATURE + 1)),
        )
    ):
        with closing(Database(tmp_path / str(number))) as database:
            follower = Follower(Machine(database))
            follower.apply(entry(1, commands.Found(0, SUPPORTED_FEATURE)))
            before = rows(database)
            with pytest.raises(Refused, match="upgrade this node"):
                follower.apply(unknown)
            assert rows(database) == before


def test_a_newer_peers_checkpoint_is_not_taken(sample, tmp_path):
    with opened(tmp_path / "peer") as (_, peer):
        pieces = list(checkpoints.send(peer))
    assert pieces[0].data_format == 2
    pieces[0].data_format = 3
    with closing(DataFolder(shutil.copytree(sample.store, tmp_path / "own"))) as folder:
        before = contents(folder.path)
        with pytest.raises(grainmesh.Unavailable, match="data format 3"):
            checkpoints.receive(folder, pieces, lambda: True)
        assert contents(folder.path) == before


def test_a_newer_store_is_not_backed_up(sample, tmp_path):
    def of_a_later_release(request):
        for piece in source(request):
            piece.origin.data_format = 3
            yield piece

    with sources.of_folder(sample.store) as source, pytest.raises(grainmesh.Error, match="upgrade"):
        taking.take(of_a_later_release, tmp_path / "saved")
    assert contents(tmp_path) == {}


def test_slots_of_a_newer_cell_do_not_move_in(tmp_path, monkeypatch):
    def of_a_later_release(*arguments):
        return msgspec.structs.replace(read_page(*arguments), feature=SUPPORTED_FEATURE + 1)

    with hosted_cluster(tmp_path) as cluster:
        db, name, read_page = cluster.connect(), cluster.namespace_in(1), mover.read_page
        address = note(db, "stays", name)
        monkeypatch.setattr(mover, "read_page", of_a_later_release)
        balancing.rebalance(cluster.cells, {1: True})
        wait_until(lambda: "upgrade cell 0" in cluster.replicas[0, 0].status().problem)
        assert rows(cluster.node((0, 0)).database, keys.prefix_of(name)) == {}
        assert db.get(address, namespace=name)
