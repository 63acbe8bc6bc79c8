"""Keyword scores against the textbook formula over one namespace."""

import math
import random

import pytest

from grainmesh_node.text import index
from tests.support.grains import item
from tests.support.nodes import opened

WORDS = [f"w{number}" for number in range(12)]
QUERY = WORDS[:3]


@pytest.fixture(autouse=True)
def commit_only_on_close(monkeypatch):
    monkeypatch.setattr(index, "_COMMIT_AFTER_S", 3600)


def textbook(documents):
    mean = sum(map(len, documents.values())) / len(documents)
    scores = {}
    for term in QUERY:
        having = {address: words for address, words in documents.items() if term in words}
        rarity = math.log(1 + (len(documents) - len(having) + 0.5) / (len(having) + 0.5))
        for address, words in having.items():
            count = words.count(term)
            gain = count * 2.2 / (count + 1.2 * (0.25 + 0.75 * len(words) / mean))
            scores[address] = scores.get(address, 0) + rarity * gain
    return pytest.approx(scores, rel=1e-4)


def fill(db, pick, count=40):
    texts = [pick(WORDS, k=1 + number % 9) for number in range(count)]
    addresses = db.add_batch([item("event", content=" ".join(words)) for words in texts])
    return dict(zip(addresses, texts, strict=True))


def scores(db):
    return {hit.grain.hash: hit.score for hit in db.recall(" ".join(QUERY), mode="keyword", k=200)}


def test_scores_before_and_after_the_commit(tmp_path):
    with opened(tmp_path) as (db, _):
        documents = fill(db, random.Random(1).choices)
        assert scores(db) == textbook(documents)
    with opened(tmp_path) as (db, _):
        assert scores(db) == textbook(documents)


def test_scores_ignore_other_namespaces_and_removed_grains(tmp_path):
    pick = random.Random(2).choices
    noise = [item("event", content="w0 " + "filler " * 30)] * 150
    with opened(tmp_path) as (db, _):
        documents = fill(db, pick)
        db.add_batch(noise, namespace="other")
        assert scores(db) == textbook(documents)
    with opened(tmp_path) as (db, _):
        assert scores(db) == textbook(documents)
        documents |= fill(db, pick, 10)
        assert scores(db) == textbook(documents)
        for address in list(documents)[::4]:
            db.forget(address)
            del documents[address]
        del documents[old := next(iter(documents))]
        documents[db.supersede(old, {"content": "w1 w2"})] = ["w1", "w2"]
        assert scores(db) == textbook(documents)
    with opened(tmp_path) as (db, _):
        assert scores(db) == textbook(documents)
