"""The vector index gives the same answers from memory, from Qdrant, and while Qdrant is behind."""

import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from qdrant_client import QdrantClient

import grainmesh
from grainmesh_node import views
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.vectors import cache, edge_manifest, index, mirror
from grainmesh_node.vectors.edge_compaction import BUILD_AT_POINTS, is_at_rest
from grainmesh_node.vectors.server import ServerEngine
from tests.support.grains import hashes, item
from tests.support.nodes import opened, wait_until

pytestmark = pytest.mark.filterwarnings("ignore:.*(local Qdrant|Local mode):UserWarning")

SIZE = 16


def unit_vectors(count, seed=0):
    vectors = np.random.default_rng(seed).standard_normal((count, SIZE), dtype=np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def load(db, vectors, namespace="default"):
    items = [item("event", vector, content="note") for vector in vectors]
    return db.add_batch(items, namespace=namespace)


def nearest(db, vector, k=1, **options):
    return hashes(db.recall(vector=vector, mode="vector", k=k, **options))


def assert_exact(node, query, limit, among=None, with_superseded=False):
    """Straight from the index, since recall would hide a hit that should not be there."""
    with node.database.read() as snapshot:
        reader = NamespaceReader(snapshot, "default")
        truth = {
            seq: float(np.frombuffer(reader.vectors(seq).chunks[0], "<f4") @ query)
            for seq, record in reader.records()
            if (with_superseded or not record.superseded_by) and (among is None or seq in among)
        }
    found = node.views.vectors.search(
        "default",
        node.machine.model,
        (3 * query).tobytes(),
        limit,
        among,
        with_superseded=with_superseded,
    )
    assert [seq for seq, _ in found] == sorted(truth, key=truth.get, reverse=True)[:limit]
    assert all(score == pytest.approx(truth[seq], abs=1e-5) for seq, score in found)


@pytest.fixture
def no_follower(monkeypatch):
    monkeypatch.setattr(index, "_GATHER_S", 3600)


@pytest.mark.parametrize(("in_memory", "scored"), [(4096, 6000), (40, 6000), (0, 6000), (0, 5)])
def test_every_way_of_searching_is_exact(tmp_path, monkeypatch, no_follower, in_memory, scored):
    monkeypatch.setattr(cache, "MAX_VECTORS", in_memory)
    monkeypatch.setattr(mirror, "_MAX_SCORED_POINTS", scored)
    dice, supply = random.Random(in_memory), iter(unit_vectors(2000))
    with opened(tmp_path) as (db, node):
        current, old = load(db, [next(supply) for _ in range(10)]), []
        for turn in range(60):
            current += load(db, [next(supply) for _ in range(dice.randint(1, 3))])
            victim = current.pop(dice.randrange(len(current)))
            if dice.random() < 0.5:
                old.append(victim)
                current.append(db.supersede(victim, {}, vector=next(supply)))
            else:
                db.forget(victim)
            if turn % 7 == 0 and old:
                db.forget(old.pop(0))
            if turn % 11 == 0:
                db.flush()
            if turn % 29 == 0:
                node.views.vectors._cache.clear()
            among = set(dice.sample(range(1, 300), 150)) if turn % 3 == 0 else None
            assert_exact(node, next(supply), dice.choice([1, 5, 1000]), among, turn % 2 == 0)
        assert node.verify().problems == []


def test_a_long_list_of_grains_narrows_a_search_wherever_they_rank(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_VECTORS", 0)
    monkeypatch.setattr(index, "_MANY_IDS", 100)
    vectors = unit_vectors(600)
    with opened(tmp_path) as (db, node):
        load(db, vectors)
        db.flush()
        furthest = np.argsort(vectors @ vectors[0])[:300] + 1
        for among in (set(range(1, 600, 2)), furthest.tolist()):
            assert_exact(node, vectors[0], 10, among)


def test_small_namespaces_are_searched_without_qdrant(tmp_path, no_follower):
    for _ in range(2):
        with opened(tmp_path) as (db, node):
            added = load(db, vectors := unit_vectors(20, seed=db.count()))
            assert nearest(db, vectors[7]) == [added[7]]
            assert node.views.vectors._engine.worker_pid is None


def test_namespaces_past_the_budget_are_left_to_qdrant(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "BUDGET_BYTES", 20_000)
    vectors = unit_vectors(100)
    with opened(tmp_path) as (db, node):
        held = node.views.vectors._cache
        added = {name: load(db, vectors, name) for name in "abcd"}

        def in_memory_after_searching(names):
            for name in names:
                assert nearest(db, vectors[3], namespace=name) == [added[name][3]]
                assert held.size_bytes <= cache.BUDGET_BYTES
            return {name for name in added if held.holds(name, node.machine.model)}

        assert in_memory_after_searching("cdab") == {"c", "d"}
        monkeypatch.setattr(cache, "_KEPT_S", 0)
        assert in_memory_after_searching("ca") == {"c", "a"}
        load(db, unit_vectors(100, seed=1), "a")
        assert in_memory_after_searching("a") == {"a"}


def test_writes_during_the_first_search_are_not_missed(tmp_path, monkeypatch):
    vectors = unit_vectors(3)
    with opened(tmp_path) as (db, node):
        load(db, vectors[:1])
        node.views.vectors._cache.clear()
        read = cache.Cache._load

        def overtaken(*arguments):
            matrix = read(*arguments)
            db.supersede(load(db, vectors[1:2])[0], {}, vector=vectors[2])
            return matrix

        monkeypatch.setattr(cache.Cache, "_load", overtaken)
        nearest(db, vectors[0])
        assert_exact(node, vectors[1], 5)
        assert_exact(node, vectors[1], 5, with_superseded=True)


@pytest.mark.parametrize("bound", ["_IDLE_S", "_MAX_LAG_S", "_MAX_LAG_POINTS"])
def test_each_bound_alone_makes_qdrant_catch_up(tmp_path, monkeypatch, bound):
    for name in ("_IDLE_S", "_MAX_LAG_S", "_MAX_LAG_POINTS"):
        monkeypatch.setattr(index, name, 0 if name == bound else 3600)
    with opened(tmp_path) as (db, node):
        load(db, unit_vectors(300))
        copy = node.views.vectors._mirror
        wait_until(lambda: copy.lag and not copy.lag.points)


def test_a_save_while_behind_loses_nothing_in_a_crash(tmp_path, monkeypatch, no_follower):
    monkeypatch.setattr(cache, "MAX_VECTORS", 0)
    vectors = unit_vectors(2)
    with opened(tmp_path) as (db, node):
        load(db, vectors[:1])
        db.flush()
        behind = load(db, vectors[1:])
        load(db, vectors, "ahead")
        db.flush(namespace="ahead")
        node.views.vectors._mirror.save()
        os.kill(node.views.vectors._engine.worker_pid, signal.SIGKILL)
        with pytest.raises(grainmesh.Unavailable):
            nearest(db, vectors[1])
        assert nearest(db, vectors[1]) == behind
        assert node.views.vectors.durable_index > 0
        assert node.verify().problems == []


def files_with(folder, vector):
    """Edge scales a vector again, which may change the last bits, so it looks for close numbers."""
    found = []
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        try:
            data = b"".join(block for _, block in edge_manifest._blocks(path))
        except FileNotFoundError:  # compaction removed it
            continue
        floats = np.frombuffer(data[: len(data) // 4 * 4], "<f4")
        with np.errstate(all="ignore"):
            starts = np.flatnonzero(abs(floats[: 1 - SIZE] - vector[0]) < 1e-6)
            if any(np.allclose(floats[at : at + SIZE], vector, atol=1e-6) for at in starts):
                found.append(path)
    return found


def test_scrub_leaves_no_forgotten_vector_and_searches_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_VECTORS", BUILD_AT_POINTS)
    vectors, folder = unit_vectors(BUILD_AT_POINTS + 500), tmp_path / "vector-index"
    with opened(tmp_path) as (db, node):
        added, small = load(db, vectors[2:]), load(db, vectors[:2], "small")
        db.flush()
        node.views.vectors._catch_up()
        wait_until(lambda: is_at_rest(folder, len(vectors)))
        db.forget(added[0])
        db.forget(small[0], namespace="small")
        node.views.vectors._catch_up()
        assert files_with(folder, vectors[0]) and files_with(folder, vectors[2])
        scrubbed = threading.Event()

        def search():
            while not scrubbed.is_set():
                assert nearest(db, vectors[-1]) == added[-1:]
                assert nearest(db, vectors[0], namespace="small") == small[1:]

        with ThreadPoolExecutor() as pool:
            searching = pool.submit(search)
            try:
                node.views.vectors.scrub()
            finally:
                scrubbed.set()
            assert files_with(folder, vectors[0]) == files_with(folder, vectors[2]) == []
            searching.result()
        assert node.verify().problems == []
    assert files_with(folder, vectors[0]) == files_with(folder, vectors[2]) == []
    assert files_with(folder, vectors[1]) and files_with(folder, vectors[3])


def test_scrub_makes_a_servers_collection_anew(tmp_path, monkeypatch, no_follower):
    client, vectors = QdrantClient(":memory:"), unit_vectors(3)
    monkeypatch.setattr(views, "_open_engine", lambda *_: ServerEngine(client, "grains"))
    with opened(tmp_path) as (db, node):
        gone, *_ = load(db, vectors)
        node.views.vectors._catch_up()
        client.update_collection("grains", metadata={"old": True})
        db.forget(gone)
        node.views.vectors.scrub()
        assert "old" not in client.get_collection("grains").config.metadata
        assert client.count("grains").count == 2


def test_scrub_starts_no_process_for_a_store_without_vectors(tmp_path):
    with opened(tmp_path) as (db, node):
        db.add("event", {"content": "words only"})
        node.views.vectors.scrub()
        assert not (tmp_path / "vector-index").exists()
