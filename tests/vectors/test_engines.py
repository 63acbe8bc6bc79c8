"""One suite for both engines. Set GRAINMESH_TEST_QDRANT_URL to run it against a real server."""

import os
import shutil
import socket
import uuid
from contextlib import closing

import pytest
from qdrant_client import QdrantClient

from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_node.vectors.edge import EdgeEngine
from grainmesh_node.vectors.server import API_KEY_VARIABLE, ServerEngine, connect
from tests.support.points import DIMENSIONS, assert_holds, assert_same_hits, nearest, random_points

pytestmark = pytest.mark.filterwarnings("ignore:.*(local Qdrant|Local mode):UserWarning")

SERVER_URL = os.environ.get("GRAINMESH_TEST_QDRANT_URL")
QUERY = random_points(1, seed=99)[0].vector


class Edge:
    def __init__(self, folder):
        self.folder = folder

    def open(self):
        return EdgeEngine(self.folder)

    def drop(self):
        shutil.rmtree(self.folder, ignore_errors=True)


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.collection = f"grainmesh-test-{uuid.uuid4().hex}"

    def open(self):
        if SERVER_URL:
            return connect(SERVER_URL, self.collection)
        return ServerEngine(self._client(), self.collection)

    def drop(self):
        with closing(self._client()) as client:
            client.delete_collection(self.collection)

    def _client(self):
        if SERVER_URL:
            return QdrantClient(url=SERVER_URL, api_key=os.environ.get(API_KEY_VARIABLE))
        return QdrantClient(path=str(self.folder))


@pytest.fixture(params=[Edge, Server])
def storage(request, tmp_path):
    storage = request.param(tmp_path / "vectors")
    yield storage
    storage.drop()


@pytest.fixture
def engine(storage):
    with closing(storage.open()) as engine:
        engine.reset(DIMENSIONS)
        yield engine


def test_there_is_no_bookmark_until_one_is_saved(storage):
    with closing(storage.open()) as engine:
        assert engine.bookmark() is None
        engine.reset(DIMENSIONS)
        engine.update(random_points(3), [])
        assert engine.bookmark() is None
    with closing(storage.open()) as engine:
        assert engine.bookmark() is None


@pytest.mark.parametrize("bookmark", [b"\x00\xff\n", b""])
def test_points_and_the_last_bookmark_outlive_the_engine(storage, bookmark):
    points = random_points(20)
    with closing(storage.open()) as engine:
        engine.reset(DIMENSIONS)
        engine.save(b"empty")
        engine.update(points, [])
        engine.update([], [points[0].id])
        engine.save(bookmark)
        assert engine.bookmark() == bookmark
    for _ in range(2):
        with closing(storage.open()) as engine:
            assert engine.bookmark() == bookmark
            assert_holds(engine, points[1:])


def test_dropped_storage_has_no_bookmark(storage):
    with closing(storage.open()) as engine:
        engine.reset(DIMENSIONS)
        engine.save(b"one")
    storage.drop()
    with closing(storage.open()) as engine:
        assert engine.bookmark() is None


def test_reset_drops_everything_and_can_change_the_size(engine):
    engine.update(random_points(5), [])
    engine.save(b"one")
    engine.reset(DIMENSIONS // 2)
    assert engine.bookmark() is None
    short = random_points(1, seed=1)[0]._replace(vector=QUERY[: len(QUERY) // 2])
    engine.update([short], [])
    assert engine.search(["a"], short.vector, 10, None) == [(short.id, pytest.approx(1))]


def test_search_gives_the_nearest_with_their_cosines(engine):
    points = random_points(600)
    engine.update(points, [])
    for limit in (1, 10, 550, 1000):
        assert_same_hits(engine.search(["a"], QUERY, limit, None), nearest(points, QUERY, limit))


def test_search_stays_within_its_tenants(engine):
    a, b, c = (random_points(20, name, seed) for seed, name in enumerate(["a", "a b", "日本\0"]))
    engine.update(a + b + c, [])
    assert_same_hits(engine.search(["a"], QUERY, 50, None), nearest(a, QUERY, 50))
    assert_same_hits(engine.search(["a b", "日本\0"], QUERY, 15, None), nearest(b + c, QUERY, 15))
    assert engine.search(["other"], QUERY, 10, None) == []
    assert engine.search([], QUERY, 10, None) == []


def test_among_narrows_a_search_but_never_widens_it(engine):
    mine, theirs = random_points(100), random_points(10, "b", seed=1)
    engine.update(mine + theirs, [])
    absent = random_points(20_000, seed=2)
    among = [point.id for point in mine[:7] + theirs + absent]
    assert_same_hits(engine.search(["a"], QUERY, 10, among), nearest(mine[:7], QUERY, 10))
    assert engine.search(["a"], QUERY, 10, []) == []


def test_an_update_replaces_and_deletes_and_can_be_replayed(engine):
    points = random_points(10)
    engine.update(points, [])
    upserts = [points[0]._replace(tenant="b"), points[1]._replace(vector=QUERY)]
    for _ in range(2):
        engine.update(upserts, [points[2].id, bytes(16)])
        assert_holds(engine, upserts + points[3:])
    engine.update([points[2]], [])
    assert_holds(engine, upserts + points[2:])


def test_any_sixteen_bytes_are_an_id(engine):
    ids = [bytes(16), bytes(15) + b"\x01", b"\x11" * 16, b"\xff" * 16]
    points = [p._replace(id=each) for p, each in zip(random_points(4), ids, strict=True)]
    engine.update(points, [])
    assert_holds(engine, points)


def test_a_failed_search_is_unavailable_and_harms_nothing(engine):
    points = random_points(3)
    engine.update(points, [])
    with pytest.raises(Unavailable):
        engine.search(["a"], QUERY[:8], 10, None)
    assert_holds(engine, points)


def test_an_unreachable_server_says_what_to_do():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable, match="leave out --qdrant-url"):
            connect(f"http://127.0.0.1:{not_listening.getsockname()[1]}", "grains")


@pytest.mark.parametrize(
    "url",
    ["http://me:secret@127.0.0.1:1", "http://127.0.0.1:1?key=secret", "secret", "http://[secret"],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InvalidArgument) as refusal:
        connect(url, "grains")
    assert "secret" not in str(refusal.value)
