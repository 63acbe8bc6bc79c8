"""Keyword scores against the textbook formula over one namespace."""

import math
import random

import pytest

from grainmesh_node.text import index, postings, resident, segments
from grainmesh_node.text.segments import document
from tests.support.grains import item
from tests.support.nodes import opened, wait_until

WORDS = [f"w{number}" for number in range(12)]
QUERY = WORDS[:3]


@pytest.fixture(autouse=True)
def commit_only_on_close(monkeypatch):
    monkeypatch.setattr(index, "_COMMIT_AFTER_S", 3600)


@pytest.fixture(autouse=True, params=["in memory", "by tantivy"])
def searched(request, monkeypatch):
    if request.param == "by tantivy":
        monkeypatch.setattr(resident, "BUDGET_BYTES", 0)
    monkeypatch.setattr(postings, "_MAX_RECENT", 50)  # so that both runs have postings
    return request.param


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
    held = db._backend.views.texts._resident
    if resident.BUDGET_BYTES and not held.get("default"):
        for _ in range(resident._SEARCHES_TO_LOAD):
            held.missed("default")
        wait_until(lambda: not held._asked)
    return _scores(db)


def _scores(db):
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


def test_live_postings_are_counted_once_until_the_namespace_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "_MIN_POSTINGS_KEPT", 1)
    monkeypatch.setattr(resident, "BUDGET_BYTES", 0)
    counted, count = [], segments.Searcher._count
    monkeypatch.setattr(segments.Searcher, "_count", lambda *a: counted.append(1) or count(*a))
    with opened(tmp_path) as (db, node):
        documents, texts = fill(db, random.Random(4).choices), node.views.texts

        def counts_after_a_commit():
            with texts._committing:
                texts._commit()
            counted.clear()
            assert _scores(db) == textbook(documents)
            return len(counted)

        for _ in range(2):
            db.forget(gone := next(a for a, words in documents.items() if QUERY[0] in words))
            del documents[gone]
            assert _scores(db) == textbook(documents)
            assert counts_after_a_commit()
            db.add("event", {"content": QUERY[0]}, namespace="other")
            assert not counts_after_a_commit()


def test_a_namespace_in_use_is_loaded_beside_writes_and_dropped_when_it_grows(
    tmp_path, monkeypatch, searched
):
    pick = random.Random(3).choices
    with opened(tmp_path) as (db, _):
        documents = fill(db, pick)
    with opened(tmp_path) as (db, node):
        held = node.views.texts._resident._held
        for _ in range(20):
            assert _scores(db) == textbook(documents)
            documents |= fill(db, pick, 2)
            db.forget(gone := next(iter(documents)))
            del documents[gone]
        wait_until(lambda: ("default" in held) == (searched == "in memory"))
        assert scores(db) == textbook(documents)
        monkeypatch.setattr(postings, "MAX_DOCUMENTS", 100)
        documents |= fill(db, pick, 60)
        assert "default" not in held
        assert scores(db) == textbook(documents)


def test_a_late_miss_or_too_many_old_versions_starts_no_load(monkeypatch):
    monkeypatch.setattr(resident, "BUDGET_BYTES", 10 * 2**20)
    monkeypatch.setattr(postings, "MAX_DOCUMENTS", 2)
    reads = []

    def read(namespace):
        reads.append(namespace)
        seqs = (1, 2, 3) if namespace == "large" else (1,)
        return [(namespace, seq, document(seq, "t", True, ["w"]), True) for seq in seqs]

    held = resident.Resident(read)
    for _ in range(50):
        held.missed("held")
        held.missed("large")
        wait_until(lambda: not held._asked)
    held.close()
    assert reads == ["held", "large"]
    assert held.get("held") and not held.get("large")


@pytest.mark.parametrize("absent_words", [0, 40])
def test_long_texts_and_long_queries_count_every_repeat(tmp_path, absent_words):
    # Lengths that tantivy holds exactly. "w1" begins "w10" and "w11", and comes last in one text.
    pick = random.Random(6).choices
    texts = [pick(WORDS, k=152) for _ in range(5)] + [["w10"] * 150 + ["w1"] * 2]
    with opened(tmp_path) as (db, _):
        added = db.add_batch([item("event", content=" ".join(words)) for words in texts])
    with opened(tmp_path) as (db, _):
        expected = textbook(dict(zip(added, texts, strict=True)))
        assert scores(db) == expected
        query = " ".join([*QUERY, *(f"absent{number}" for number in range(absent_words))])
        assert {grain.hash: score for grain, score in db.recall(query, mode="keyword")} == expected
