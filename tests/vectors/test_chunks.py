"""A long grain has a vector for each part of its text, and counts by the nearest."""

import pytest
from qdrant_client import QdrantClient

from grainmesh_node import views
from grainmesh_node.embedding.chunks import MAX_CHUNKS, chunks_of
from grainmesh_node.embedding.embedder import Refused
from grainmesh_node.embedding.endpoint import EndpointEmbedder
from grainmesh_node.storage.namespace import latest_state
from grainmesh_node.vectors import cache, index
from grainmesh_node.vectors.server import ServerEngine
from tests.support.embedding_server import embedding_server
from tests.support.grains import hashes, item
from tests.support.nodes import opened

pytestmark = pytest.mark.filterwarnings("ignore:.*(local Qdrant|Local mode):UserWarning")


@pytest.fixture
def model():
    with embedding_server(128) as server:
        yield server


def about(*topics):
    """Each topic fills at least one chunk."""
    return " ".join(f"{topic} " * (3000 // len(topic)) for topic in topics)


def test_chunks_cover_the_text_and_split_no_word():
    words = [f"wörd{number}" for number in range(900)]
    chunks = chunks_of(" ".join(words), 768)
    assert max(len(chunk.encode()) for chunk in chunks) <= 768
    assert list(dict.fromkeys(" ".join(chunks).split())) == words
    for at in range(len(words) - 4):
        assert any(" ".join(words[at : at + 5]) in chunk for chunk in chunks)
    assert (chunks_of("short", 768), chunks_of("", 768)) == (["short"], [])


def test_a_huge_text_is_sampled_from_its_start_to_its_end():
    chunks = chunks_of("始" + "語" * 300_000 + "終", 768)
    assert (len(chunks), chunks[0][0], chunks[-1][-1]) == (MAX_CHUNKS, "始", "終")


@pytest.mark.parametrize("way", ["memory", "owed to Qdrant", "Edge", "server"])
def test_each_part_finds_its_grain_once_until_it_is_forgotten(model, tmp_path, monkeypatch, way):
    if way != "memory":
        monkeypatch.setattr(cache, "MAX_VECTORS", 0)
    if way == "owed to Qdrant":
        monkeypatch.setattr(index, "_GATHER_S", 3600)
    if way == "server":
        engine = ServerEngine(QdrantClient(":memory:"), "chunks")
        monkeypatch.setattr(views, "_open_engine", lambda *_: engine)
    with opened(tmp_path, model.source) as (db, node):

        def nearest(query, k=1, **options):
            if way != "owed to Qdrant":
                db.flush()
            return hashes(db.recall(query, mode="vector", k=k, **options))

        report, kites = db.add_batch(
            [
                item("event", content=about("apple", "piano", "river"), tags=["long"]),
                item("event", content=about(*["kite"] * 12)),
            ]
        )
        short = db.add_batch([item("event", content="kite river stone", tags=["long"])] * 30)
        assert [nearest(topic) for topic in ("apple", "piano", "river")] == [[report]] * 3
        assert nearest("river", where={"tags": "long"}) == [report]
        first, *rest = nearest("kite", k=3)
        assert (first, len(set(rest) & set(short))) == (kites, 2)
        revised = db.supersede(report, {"content": about("apple", "violin")})
        assert nearest("violin") == [revised]
        assert nearest("river")[0] in short
        assert nearest("river", include_superseded=True) == [report]
        assert node.verify().problems == []
        for address in (report, kites, revised):
            db.forget(address)
        assert sorted(nearest("piano", k=50, include_superseded=True)) == sorted(short)
        assert node.verify().problems == []
        assert latest_state(node.database, "default").later_chunks == 0


def test_a_refused_chunk_costs_a_grain_only_that_part(model, tmp_path, monkeypatch):
    embed = EndpointEmbedder.embed

    def picky(self, texts):
        if any("piano" in text for text in texts):
            raise Refused("no pianos")
        return embed(self, texts)

    monkeypatch.setattr(EndpointEmbedder, "embed", picky)
    with opened(tmp_path, model.source) as (db, _):
        texts = ["stone", about("apple", "piano", "river"), "kite"]
        before, long, after = db.add_batch([item("event", content=text) for text in texts])
        db.flush()
        found = [db.recall(q, mode="vector")[0] for q in ("stone", "apple", "river", "kite")]
        assert hashes(found) == [before, long, long, after]
        assert [hit.score for hit in found] == pytest.approx([1] * 4)
