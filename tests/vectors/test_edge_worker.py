"""The embedded engine's processes and files: starting, dying, damage and compaction."""

import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pytest

from grainmesh_api.errors import Unavailable
from grainmesh_node.vectors import edge_manifest
from grainmesh_node.vectors.edge import EdgeEngine
from grainmesh_node.vectors.edge_compaction import BUILD_AT_POINTS
from grainmesh_node.vectors.engine import Point
from tests.support.points import DIMENSIONS, assert_holds, assert_same_hits, nearest, random_points

POINTS = random_points(50)

HOST = """
import os, sys, time
from pathlib import Path
from grainmesh_node.vectors.edge import EdgeEngine

engine = EdgeEngine(Path(sys.argv[1]))
engine.bookmark()
if sys.argv[2] == "fork" and os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
try:
    print(engine.worker_pid, flush=True)
    time.sleep(60)
except KeyboardInterrupt:
    engine.save(b"interrupted")
"""


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "vectors"


@pytest.fixture
def engine(folder):
    with closing(EdgeEngine(folder)) as engine:
        engine.reset(DIMENSIONS)
        engine.update(POINTS, [])
        engine.save(b"saved")
        yield engine


@contextmanager
def host(folder, mode="plain"):
    """Another program, with the folder open."""
    with subprocess.Popen(
        [sys.executable, "-c", HOST, folder, mode],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            assert int(process.stdout.readline())
            yield process
        finally:
            process.kill()


def bookmark_in(folder):
    with closing(EdgeEngine(folder)) as engine:
        return engine.bookmark()


def wait_for_shards(folder, condition):
    for _ in range(3000):
        if condition(edge_manifest.read(folder).shards):
            return
        time.sleep(0.02)
    pytest.fail("the index was not compacted")


def all_built(shards):
    return all(shard.graphs is not None for shard in shards)


def test_nothing_starts_until_there_is_an_index(folder, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("started a process"))
    assert bookmark_in(folder) is None
    assert not folder.exists()


def test_close_ends_the_worker_for_good(engine):
    pid = engine.worker_pid
    engine.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    with pytest.raises(Unavailable, match="closed"):
        engine.bookmark()


def test_the_working_directory_shadows_nothing(folder, tmp_path, monkeypatch):
    for name in ("qdrant_edge", "grainmesh_node", "json"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("")
    with closing(EdgeEngine(folder)) as engine:
        engine.reset(DIMENSIONS)
        engine.update(POINTS, [])
        assert_holds(engine, POINTS)


def test_the_worker_outlives_ctrl_c(engine, folder):
    os.kill(engine.worker_pid, signal.SIGINT)
    assert_holds(engine, POINTS)
    engine.close()
    with host(folder) as process:
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 0
    assert bookmark_in(folder) == b"interrupted"


@pytest.mark.parametrize("mode", ["plain", "fork"])
def test_a_new_worker_waits_for_the_one_whose_parent_is_killed(engine, folder, mode):
    engine.close()
    with host(folder, mode) as process, ThreadPoolExecutor() as pool:
        opening = pool.submit(bookmark_in, folder)
        with pytest.raises(TimeoutError):
            opening.result(timeout=0.4)
        process.kill()
        assert opening.result() == b"saved"


def test_a_dead_worker_fails_every_call_until_the_bookmark_is_read(engine):
    engine.update(random_points(5, seed=1), [])
    os.kill(engine.worker_pid, signal.SIGKILL)
    with pytest.raises(Unavailable):
        engine.search(["a"], POINTS[0].vector, 1, None)
    with pytest.raises(Unavailable):
        engine.save(b"would skip the lost points")
    assert engine.bookmark() == b"saved"
    assert_holds(engine, POINTS)


def test_a_failed_update_is_never_saved(engine):
    with pytest.raises(Unavailable, match="dimension"):
        engine.update([POINTS[0]._replace(vector=bytes(8))], [])
    with pytest.raises(Unavailable):
        engine.save(b"later")
    assert engine.bookmark() == b"saved"


@pytest.mark.parametrize("size", [300, BUILD_AT_POINTS + 500])
def test_a_replay_mends_a_kill_in_the_middle_of_updates(engine, size):
    dice = random.Random(size)
    truth = {point.id: point for point in POINTS + random_points(size, seed=1)}
    engine.update(list(truth.values()), [])
    for turn in range(6):
        engine.save(b"%d" % turn)
        touched = set()
        killer = threading.Timer(dice.uniform(0, 0.3), os.kill, (engine.worker_pid, signal.SIGKILL))
        killer.start()
        with pytest.raises(Unavailable):
            for _ in range(100_000):
                old = dice.sample(list(truth), 30)
                new = random_points(30, dice.choice("ab"), seed=dice.getrandbits(64))
                new[:15] = [p._replace(id=each) for p, each in zip(new, old[:15], strict=False)]
                truth.update({point.id: point for point in new})
                for each in old[15:]:
                    del truth[each]
                touched.update(old, (point.id for point in new))
                engine.update(new, old[15:])
        killer.join()
        assert engine.bookmark() == b"%d" % turn
        engine.update(
            [truth[each] for each in touched & truth.keys()], list(touched - truth.keys())
        )
        assert_holds(engine, list(truth.values()))


def remove(path):
    path.unlink()


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def scribble(path):
    with path.open("r+b") as file:
        first = file.read(1)
        file.seek(0)
        file.write(bytes([first[0] ^ 0x55]))


@pytest.mark.parametrize(("damage", "crashed"), [(remove, True), (cut, True), (scribble, False)])
def test_damage_to_any_file_is_noticed(engine, folder, tmp_path, damage, crashed):
    if crashed:
        os.kill(engine.worker_pid, signal.SIGKILL)
    engine.close()
    files = [folder / name for name, size in edge_manifest.sizes(folder).items() if size]
    assert len(files) > 10
    for path in files:
        # Kept aside by its size and head: the files are sparse, and slow to copy.
        size = path.stat().st_size
        with path.open("rb") as file:
            head = file.read(1 << 16)
        damage(path)
        assert bookmark_in(folder) is None, path
        path.write_bytes(head)
        os.truncate(path, size)
    assert bookmark_in(folder) == b"saved"


def test_an_emptied_list_of_points_is_noticed_after_a_crash(engine, folder):
    os.kill(engine.worker_pid, signal.SIGKILL)
    (mappings,) = folder.rglob("*.mappings")
    mappings.write_bytes(bytes(mappings.stat().st_size))
    assert engine.bookmark() is None


def test_a_folder_deleted_under_the_worker_is_noticed_and_filled_again(engine, folder):
    shutil.rmtree(folder)
    assert engine.bookmark() is None
    engine.reset(DIMENSIONS)
    engine.update(POINTS, [])
    engine.save(b"again")
    engine.close()
    assert bookmark_in(folder) == b"again"


def test_a_file_deleted_under_the_worker_is_never_saved_as_whole(engine, folder):
    next(folder.rglob("chunk_0*")).unlink()
    engine.update(random_points(1, seed=1), [])
    with pytest.raises(Unavailable):
        engine.save(b"later")
    assert engine.bookmark() is None


def test_a_built_index_finds_the_nearest_and_reopens(engine, folder):
    large = random_points(BUILD_AT_POINTS, "b", seed=1)
    engine.update(large, [])
    engine.save(b"large")
    wait_for_shards(folder, all_built)
    assert [shard.graphs for shard in edge_manifest.read(folder).shards] == [["b"]]
    engine.close()

    with closing(EdgeEngine(folder)) as engine:
        assert engine.bookmark() == b"large"
        moved = large[0]._replace(tenant="a")
        engine.update([moved], [large[1].id])
        points = [*POINTS, moved, *large[2:]]
        assert_holds(engine, points)
        agreed = 0
        for query in random_points(50, seed=2):
            truth = dict(nearest(points, query.vector, 100))
            found = engine.search(["a", "b"], query.vector, 10, None)
            assert all(score == pytest.approx(truth[each], abs=1e-5) for each, score in found)
            agreed += len(dict(found).keys() & list(truth)[:10])
        assert agreed >= 0.95 * 500
        among = large[2::2]
        found = engine.search(["b"], moved.vector, 100, [point.id for point in among])
        assert_same_hits(found, nearest(among, moved.vector, 100))
        os.kill(engine.worker_pid, signal.SIGKILL)
        assert engine.bookmark() == b"large"


def test_vectors_that_defeat_a_graph_are_still_found(engine, folder):
    vectors = np.random.default_rng(0).standard_normal((12_000, 256), dtype=np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    queries, stored = vectors[:20], vectors[20:]
    engine.reset(256)
    engine.update([Point(at.to_bytes(16), "a", v.tobytes()) for at, v in enumerate(stored)], [])
    engine.save(b"noise")
    wait_for_shards(folder, lambda shards: shards[0].graphs is not None)
    agreed = 0
    for query in queries:
        found = {
            int.from_bytes(each) for each, _ in engine.search(["a"], query.tobytes(), 10, None)
        }
        agreed += len(found & set(np.argsort(-(stored @ query))[:10]))
    assert agreed >= 0.95 * 200


def test_changes_made_during_a_build_are_kept(engine, folder):
    large = random_points(2 * BUILD_AT_POINTS, seed=1)
    truth = {point.id: point for point in POINTS + large}
    engine.update(large, [])
    engine.save(b"large")
    victims = iter(large)

    def change_until_built(shards):
        moved, gone = next(victims)._replace(tenant="b"), next(victims).id
        engine.update([moved], [gone])
        truth[moved.id] = moved
        del truth[gone]
        return any(shard.graphs for shard in shards)

    wait_for_shards(folder, change_until_built)
    assert_holds(engine, list(truth.values()))
    engine.save(b"changed")
    os.kill(engine.worker_pid, signal.SIGKILL)
    assert engine.bookmark() == b"changed"
    assert_holds(engine, list(truth.values()))


def test_deleted_points_are_vacuumed(engine, folder):
    large = random_points(BUILD_AT_POINTS, "b", seed=1)
    engine.update(large, [])
    engine.save(b"large")
    wait_for_shards(folder, all_built)
    engine.update([], [point.id for point in large[5:]])
    query = large[0].vector
    assert_same_hits(engine.search(["b"], query, 10, None), nearest(large[:5], query, 10))
    wait_for_shards(folder, lambda shards: [s.written for s in shards] == [len(POINTS) + 5])
    assert_holds(engine, POINTS + large[:5])
    engine.update([], [point.id for point in POINTS + large[:5]])
    wait_for_shards(folder, lambda shards: not shards)
    assert_holds(engine, [])
