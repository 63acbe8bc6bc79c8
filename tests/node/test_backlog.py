"""Vectors that are computed after the acknowledgement."""

import pytest

import grainmesh
from grainmesh_node.embedding import backlog
from grainmesh_node.embedding.endpoint import EndpointEmbedder
from grainmesh_node.query import recall
from tests.support.embedding_server import bag_of_words, embedding_server
from tests.support.grains import hashes, item
from tests.support.nodes import opened, wait_until


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(backlog, "_RETRY_S", 0.01)
    with embedding_server(384) as server:
        yield server


def test_each_text_is_embedded_once_and_a_given_vector_is_kept(model, tmp_path):
    texts = [f"note {number}" for number in range(300)]
    with opened(tmp_path, model.source) as (db, _):
        given = db.add("event", {"content": "given"}, vector=bag_of_words("elsewhere", 384))
        added = db.add_batch([item("event", content=text) for text in texts] + [item("reasoning")])
        db.flush()
        assert model.texts == ["probe", *texts]
    with opened(tmp_path, None) as (db, _):
        assert hashes(db.recall("elsewhere", mode="vector", k=1)) == [given]
        hits = db.recall("note 7", k=1)
        assert (hashes(hits), hits.pending) == ([added[7]], 0)
        assert model.texts[301:] == ["probe", "elsewhere", "note 7"]


def test_a_slow_model_holds_up_no_write_and_is_counted(model, tmp_path, monkeypatch):
    with opened(tmp_path, model.source) as (db, _):
        model.hang()
        try:
            kept, gone = db.add_batch([item("event", content="slow")] * 2)
            with monkeypatch.context() as patch:
                patch.setattr(recall, "EMBEDDING_WAIT_S", 0.01)
                hits = db.recall("slow", vector=bag_of_words("slow", 384))
            assert (len(hits), hits.pending) == (2, 2)
            db.forget(gone)
            with pytest.raises(grainmesh.Unavailable, match="1 grains still have no vector"):
                db.flush(timeout=0)
        finally:
            model.recover()
        db.flush(progress=(told := []).append)
        assert told[-1] == 0
        assert hashes(db.recall("slow", mode="vector")) == [kept]


@pytest.mark.parametrize("unforeseen", [False, True])
def test_a_failing_model_is_reported_and_retried(model, tmp_path, monkeypatch, unforeseen):
    with opened(tmp_path, model.source) as (db, _):
        with monkeypatch.context() as patch:
            if unforeseen:
                patch.setattr(EndpointEmbedder, "embed", lambda *_: [])
            model.fail()
            address = db.add("event", {"content": "later"})
            with pytest.raises(grainmesh.Unavailable, match="cannot be computed"):
                db.flush(timeout=20)
            assert hashes(db.recall("later", mode="keyword")) == [address]
        model.recover()
        db.flush(timeout=20)
        assert hashes(db.recall("later", mode="vector")) == [address]


def test_case_a_384_dimension_store_and_a_768_dimension_model(model, tmp_path):
    with opened(tmp_path, model.source) as (db, _):
        added = {name: db.add("event", {"content": name}, namespace=name) for name in "ab"}
        db.flush(namespace="a")
    with embedding_server(768) as larger:
        with pytest.raises(grainmesh.InvalidArgument, match=r"384.*768.*grainmesh reindex"):
            grainmesh.open(tmp_path, embedder=larger.source)
        with opened(tmp_path, larger.source, reindex=True) as (db, _):
            assert db.describe().dimensions == 768
            for name, address in added.items():
                db.flush(namespace=name)
                for mode in ("keyword", "vector"):
                    assert hashes(db.recall(name, mode=mode, namespace=name)) == [address]


def test_a_text_that_is_always_refused_holds_up_no_other(model, tmp_path, monkeypatch, caplog):
    answer = model.answer
    monkeypatch.setattr(
        model, "answer", lambda texts, key: (422, {}) if "poison" in texts else answer(texts, key)
    )
    texts = ["poison" if number in (0, 17, 18, 39) else f"note {number}" for number in range(40)]
    with opened(tmp_path, model.source) as (db, node):
        added = db.add_batch([item("event", content=text) for text in texts])
        db.flush(timeout=60)
        refused = {address for address, text in zip(added, texts, strict=True) if text == "poison"}
        hits = db.recall("note", mode="vector", k=100)
        assert (set(hashes(hits)), hits.pending) == (set(added) - refused, 0)
        assert set(hashes(db.recall("poison", mode="keyword"))) == refused
        assert node.verify().problems == []
    assert caplog.text.count("gets no vector") == 4
    assert "poison" not in caplog.text


@pytest.mark.parametrize("refusals", [1, 2, 3])
def test_a_passing_refusal_gives_no_text_up(model, tmp_path, refusals):
    with opened(tmp_path, model.source) as (db, _):
        model.fail(400, times=refusals)
        address = db.add("event", {"content": "later"})
        wait_until(lambda: not db.recall("later", mode="keyword").pending)
        assert hashes(db.recall("later", mode="vector")) == [address]
