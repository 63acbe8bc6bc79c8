"""What a namespace keeps when it moves to another cell, or comes in from an embedded folder."""

from itertools import count

import grpc
import pytest

import grainmesh
from grainmesh_api import calls, codec, request_ids
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.v1.service_pb2_grpc import MemoryServiceStub
from grainmesh_node.cell import mover
from grainmesh_node.node import Node
from grainmesh_node.rpc.cell_client import CellClient
from grainmesh_node.state import commands, moves
from grainmesh_node.storage import keys
from grainmesh_router.admin import adoption
from tests.support.cluster_load import assert_sound, changes, noise, note, under_load
from tests.support.grains import belief, hashes, item
from tests.support.hosted_cluster import kill_members
from tests.support.nodes import rows
from tests.support.processes import run_here

CHANGES = 45


def fill(db, name):
    first = db.add("belief", belief(), vector=[1, 0], namespace=name)
    db.supersede(first, {"object": "tea"}, vector=[0, 1], namespace=name)
    db.forget(note(db, "gone", name), namespace=name)
    db.add_batch([item("event", [1, n], content=f"tea {n}") for n in range(40)], namespace=name)
    return first


def observed(db, name, first):
    return [
        [(grain.blob, grain.superseded_by) for grain in db.history(first, namespace=name)],
        [(c.kind, c.hash, c.time_ms, c.cursor) for c in changes(db, CHANGES, namespace=name)],
        sorted(hashes(db.recall("tea", mode="keyword", k=100, namespace=name))),
        hashes(db.recall(vector=[1, 0], mode="vector", k=3, namespace=name)),
        list(db.export_transfers(namespace=name)),
    ]


def drain(cluster, cell, *options):
    return run_here("cluster", "drain", "--server", cluster.address, "--cell", cell, *options)


def test_a_moved_namespace_keeps_everything_and_leaves_nothing(cluster, monkeypatch):
    monkeypatch.setattr(mover, "PAGE_BYTES", 2000)
    db, name = cluster.connect(), cluster.namespace_in(1)
    first = fill(db, name)
    add = calls.Add(
        name, [codec.encode("event", {"content": "once"}, name)], request_id=request_ids.mint()
    )
    outcome, before = db._backend.call(add), observed(db, name, first)
    watching = db.watch("now", namespace=name)
    with under_load(db, [cluster.namespace_in(1, stem) for stem in "ab"]):
        assert drain(cluster, 1).ok() == "Moved 512 slots.\n"
    assert observed(db, name, first) == before
    assert db._backend.call(add) == outcome
    assert note(db, "after the move", name) == next(watching).hash
    for replica in range(3):
        node = cluster.node((1, replica))
        node.log.barrier()
        left = [key for key in rows(node.database) if key < keys.NAMESPACES_END]
        assert left + list(rows(node.database, keys.FEED)) == []
        assert node.views.texts.seqs(name, True) == set()
        with pytest.raises(grainmesh.Unavailable, match="does not serve slot"):
            node.call(add)
    assert "add one first" in drain(cluster, 0).refusal()
    drain(cluster, 1, "--undo").ok()
    assert observed(db, name, first)[:4] == before[:4]
    assert_sound(cluster.cells)


def test_changes_to_grains_that_were_already_copied_follow_them(cluster, monkeypatch):
    db, name, read_page = cluster.connect(), cluster.namespace_in(1), mover.read_page
    first, meanwhile = fill(db, name), []
    stale, gone = (note(db, f"milk {n}", name, vector=[-1, n]) for n in range(2))

    def change_after_the_copy(snapshot, epoch, place):
        page = read_page(snapshot, epoch, place)
        if page.complete and not meanwhile:
            newer = db.supersede(stale, {"content": "more milk"}, vector=[-1, 0], namespace=name)
            db.forget(gone, namespace=name)
            meanwhile.extend([newer, observed(db, name, first)])
        return page

    monkeypatch.setattr(mover, "PAGE_BYTES", 2000)
    monkeypatch.setattr(moves, "_KEYS_A_SWEEP", 50)
    monkeypatch.setattr(mover, "read_page", change_after_the_copy)
    drain(cluster, 1).ok()
    newer, before = meanwhile
    assert observed(db, name, first) == before
    assert hashes(db.recall("milk", mode="keyword", namespace=name)) == [newer]
    nearest = hashes(db.recall(vector=[-1, 0], mode="vector", k=3, namespace=name))
    assert {newer, stale, gone} & set(nearest) == {newer}
    source = cluster.node((1, 0))
    source.log.barrier()
    assert rows(source.database, keys.prefix_of(name)) == {}
    assert_sound(cluster.cells)


def test_a_move_resumes_when_the_reply_to_each_step_is_lost(cluster, monkeypatch):
    db, name, lost = cluster.connect(), cluster.namespace_in(1), set()
    first, propose = fill(db, name), Node.propose
    steps = {commands.Leave, commands.Arrive, commands.Load, commands.Fence, commands.Sweep}

    def unanswered(self, operation, *rest):
        result = propose(self, operation, *rest)
        if type(operation) in steps - lost:
            lost.add(type(operation))
            raise grainmesh.Error("the reply was lost")
        return result

    before = observed(db, name, first)
    monkeypatch.setattr(Node, "propose", unanswered)
    with under_load(db, [cluster.namespace_in(1, "busy")]):
        drain(cluster, 1).ok()
    assert lost == steps
    assert observed(db, name, first) == before
    assert_sound(cluster.cells)


def test_a_cell_is_removed_only_when_drained_and_stopped(cluster):
    def remove(cell):
        return run_here("cluster", "remove-cell", "--server", cluster.address, "--cell", cell)

    assert "drain it first" in remove(1).refusal()
    assert "no cell 7" in remove(7).refusal()
    drain(cluster, 1).ok()
    assert "stop them first" in remove(1).refusal()
    cluster.stop((1, 0), (1, 1), (1, 2))
    remove(1).ok()
    cluster.cells.refresh()
    assert list(cluster.cells.catalog.cells) == [0]


def test_a_plain_watch_stream_goes_on_through_a_move_and_a_failover(cluster):
    db, name = cluster.connect(), cluster.namespace_in(1)
    with grpc.insecure_channel(cluster.address, [("grpc.enable_http_proxy", 0)]) as channel:
        stub = MemoryServiceStub(channel)
        bad = stub.Watch(pb.WatchRequest(namespace=name, cursor="nonsense"))
        assert bad.code() is grpc.StatusCode.INVALID_ARGUMENT
        stream = stub.Watch(pb.WatchRequest(namespace=name), 120)
        seen = (change for reply in stream for change in reply.changes)
        with under_load(db, [name]) as await_more:
            drain(cluster, 1).ok()
            await_more()
            leader = (0, int(cluster.replicas[0, 0].status().leader[1:]))
            kill_members(leader)
            cluster.stop(leader)
        wanted = changes(db, db.count(namespace=name), namespace=name)
        got = [next(seen) for _ in wanted]
        assert [(c.grain.hash, c.cursor) for c in got] == [(c.hash, c.cursor) for c in wanted]
        resumed = stub.Watch(pb.WatchRequest(namespace=name, cursor=got[2].cursor), 120)
        assert next(resumed).changes[0] == got[3]


@pytest.fixture
def folder(cluster, tmp_path):
    """An embedded folder with a namespace for each cell, and what can be seen in each."""
    with grainmesh.open(tmp_path / "embedded", embedder="none") as db:
        firsts = {name: fill(db, name) for name in map(cluster.namespace_in, range(2))}
        db.add("state", {"context": {"n": noise(900_000)}}, namespace="large")
        seen = {(name, first): observed(db, name, first) for name, first in firsts.items()}
    return tmp_path / "embedded", seen


def adopt(cluster, path):
    return run_here("cluster", "adopt", path, "--server", cluster.address, "--json")


def assert_same(db, seen):
    assert {key: observed(db, *key) for key in seen} == seen


def test_a_folder_is_adopted_whole_and_only_once(cluster, folder):
    (path, seen), db = folder, cluster.connect()
    assert adopt(cluster, path).json() == {"namespaces": 3, "grains": 85, "already_there": 0}
    assert_same(db, seen)
    note(db, "since", "large")
    assert adopt(cluster, path).json() == {"namespaces": 0, "grains": 0, "already_there": 3}
    assert db.count(namespace="large") == 2
    assert_sound(cluster.cells)


def test_an_interrupted_adoption_shows_nothing_and_can_be_finished(cluster, folder, monkeypatch):
    (path, seen), db, fills, propose = folder, cluster.connect(), count(1), CellClient.propose

    def interrupted(self, operation, *rest):
        if isinstance(operation, commands.Fill) and next(fills) == 3:
            raise grainmesh.Unavailable("interrupted")
        return propose(self, operation, *rest)

    monkeypatch.setattr(adoption, "PAGE_BYTES", 2000)
    monkeypatch.setattr(CellClient, "propose", interrupted)
    assert "interrupted" in adopt(cluster, path).refusal()
    for call in (db.count, lambda namespace: note(db, "early", namespace)):
        with pytest.raises(grainmesh.Unavailable, match="cluster adopt"):
            call(namespace=cluster.namespace_in(0))
    adopt(cluster, path).ok()
    assert_same(db, seen)
    assert_sound(cluster.cells)


@pytest.mark.parametrize("clash", ["namespace", "model"])
def test_a_clash_stops_an_adoption_before_it_writes(cluster, folder, clash):
    db, name = cluster.connect(), cluster.namespace_in(1, "ns" if clash == "namespace" else "own")
    note(db, "here first", name, vector=[1, 0] if clash == "namespace" else [1, 0, 0])
    advice = "different namespace" if clash == "namespace" else "grainmesh reindex"
    assert advice in adopt(cluster, folder[0]).refusal()
    assert [found.name for found in db.namespaces()] == [name]
    assert db.count(namespace=cluster.namespace_in(0)) == 0


def test_an_export_imports_into_an_empty_cluster(cluster, folder, tmp_path):
    (path, seen), db, file = folder, cluster.connect(), tmp_path / "all.jsonl"
    run_here("export", file, "--data", path, "--embedder", "none").ok()
    run_here("import", file, "--server", cluster.address).ok()
    for (name, first), (history, _, found, *_) in seen.items():
        assert [(g.blob, g.superseded_by) for g in db.history(first, namespace=name)] == history
        assert sorted(hashes(db.recall("tea", mode="keyword", k=100, namespace=name))) == found
