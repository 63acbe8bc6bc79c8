import math
from array import array
from contextlib import closing

import pytest

from grainmesh_api.errors import Unavailable
from grainmesh_node.embedding import endpoint
from grainmesh_node.embedding.sources import load
from tests.support.embedding_server import MODEL, bag_of_words, embedding_server

DIMENSIONS = 32


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv(endpoint.API_KEY_VARIABLE, raising=False)
    monkeypatch.setattr(endpoint, "_RETRY_DELAYS_S", (0, 0, 0))
    with embedding_server(DIMENSIONS) as server:
        yield server


@pytest.fixture
def model(server):
    with closing(load(server.source)) as model:
        yield model


def expected(texts):
    return [array("f", bag_of_words(text, DIMENSIONS)).tobytes() for text in texts]


def test_one_probe_finds_the_size(server, model):
    assert (model.source, model.identity, model.dimensions) == (server.source, MODEL, DIMENSIONS)
    assert len(server.texts) == 1


def test_vectors_are_matched_to_texts_by_index(server, model):
    server.rewrite = lambda data: data[::-1]
    texts = [f"text {number}" for number in range(70)]
    assert model.embed(texts) == expected(texts)


def test_texts_are_made_acceptable(server, model):
    model.embed(["", "語" * 100_000, "a\ud800"])
    assert server.texts[1:] == [" ", "語" * 2666, "a?"]


def test_only_our_own_key_is_sent_and_it_is_never_shown(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "another")
    load(server.source).close()
    monkeypatch.setenv(endpoint.API_KEY_VARIABLE, "secret")
    server.fail(401)
    with pytest.raises(Unavailable, match=f"401.*{endpoint.API_KEY_VARIABLE}") as refusal:
        load(server.source)
    assert server.authorizations == [None, "Bearer secret"]
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_endpoint_is_retried_a_few_times(server, model, status):
    server.fail(status, times=3)
    assert model.embed(["tea"]) == expected(["tea"])
    server.fail(status)
    with pytest.raises(Unavailable, match=str(status)):
        model.embed(["coffee"])
    assert server.texts.count("coffee") == 4


def with_embedding(values):
    return lambda data: [data[0], {**data[1], "embedding": values}]


@pytest.mark.parametrize(
    ("rewrite", "cause"),
    [
        (with_embedding([math.nan] * DIMENSIONS), "NaN"),
        (with_embedding([1e300] * DIMENSIONS), "infinity"),
        (with_embedding([0] * DIMENSIONS), "zero"),
        (with_embedding([1, 2]), "2 dimensions, not 32"),
        (with_embedding("base64=="), "not a list of embeddings"),
        (lambda data: None, "not a list of embeddings"),
        (lambda data: data[:1], "1 vectors for 2 texts"),
        (lambda data: [data[0], data[0]], "indexes"),
    ],
)
def test_a_bad_reply_names_its_fault(server, model, rewrite, cause):
    server.rewrite = rewrite
    with pytest.raises(Unavailable, match=cause):
        model.embed(["one", "two"])


def test_a_hung_endpoint_times_out_and_can_recover(server):
    with closing(endpoint.EndpointEmbedder(server.source, timeout_s=2)) as model:
        server.hang()
        with pytest.raises(Unavailable, match="Timeout"):
            model.embed(["tea"])
        server.recover()
        assert model.embed(["tea"]) == expected(["tea"])


def test_an_endpoint_that_is_down_says_what_to_do():
    with embedding_server(DIMENSIONS) as server:
        source = server.source
    with pytest.raises(Unavailable, match=r"did not answer.*--embedder none"):
        load(source)
