"""Filters and the three modes of recall."""

from datetime import UTC, datetime

import pytest

import grainmesh
from tests.support.grains import ADDRESS, ONE_OF_EACH, belief, hashes, item

EAST, NORTH = [1, 0, 0, 0], [0, 1, 0, 0]


def every_read(db, query, k=100, **options):
    """The addresses that each way of listing gives."""
    modes = ("keyword", "vector", "hybrid")
    found = [db.recall(query, mode=mode, vector=EAST, k=k, **options) for mode in modes]
    found += [db.recall(k=k, **options), db.scan(page_size=2, **options)]
    return [sorted(hashes(one)) for one in found]


def test_filters_are_exact_in_every_mode(db):
    link = {"hash": ADDRESS, "relation_type": "supports"}
    grains = {
        "a": ("belief", belief("ann", "r", "word", importance=0.2, tags=["x", "y"])),
        "b": ("belief", belief("bob", "r", "word", importance=0.8, tags=["x"], related_to=[link])),
        "c": ("event", {"content": "word up", "context": {"geo": {"city": "Oslo"}, "n": 1}}),
        "d": ("action", {"tool_name": "word", "is_error": True, "context": {"n": True}, "my": 3}),
    }
    address = {
        name: db.add(kind, fields | {"created_at": 1000 * second}, vector=[1, second, 0, 0])
        for second, (name, (kind, fields)) in enumerate(grains.items(), 1)
    }
    for where, names in [
        ({}, "abcd"),
        ({"subject": "ann"}, "a"),
        ({"subject": {"ne": "ann"}}, "b"),
        ({"not": {"subject": "ann"}}, "bcd"),
        ({"subject": {"in": ["ann", "bob", "eve"]}}, "ab"),
        ({"subject": {"in": []}}, ""),
        ({"subject": {"exists": False}}, "cd"),
        ({"importance": {"gt": 0.2, "lte": 0.8}}, "b"),
        ({"tags": "x"}, "ab"),
        ({"tags": ["x", "y"]}, "a"),
        ({"or": [{"subject": "ann"}, {"tool_name": "word"}]}, "ad"),
        ({"or": [{"subject": "ann"}, {"is_error": True}]}, "ad"),
        ({"and": [{"tags": "x"}, {"subject": "bob"}]}, "b"),
        ({"context.geo.city": "Oslo"}, "c"),
        ({"context.n": 1.0}, "c"),
        ({"related_to.hash": ADDRESS}, "b"),
        ({"extra.my": {"gte": 3}}, "d"),
        ({"content": {"contains": "d u"}}, "c"),
        ({"type": {"in": ["event", "action"]}}, "cd"),
        ({"created_at": {"gte": 2000, "lt": "1970-01-01T00:00:04Z"}}, "bc"),
        ({"created_at": datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)}, "a"),
        ({"or": [{"created_at": 1000}, {"created_at": 4000}]}, "ad"),
    ]:
        wanted = sorted(address[name] for name in names)
        assert every_read(db, "word", where=where) == [wanted] * 5, where
        assert db.count(where=where) == len(wanted)
    assert hashes(db.scan(page_size=3)) == hashes(db.recall()) == [address[n] for n in "dcba"]


def test_each_mode_ranks_in_its_own_way(db):
    assert db.recall("alpha", vector=EAST) == []
    worded, near, both = db.add_batch(
        [
            item("event", NORTH, content="alpha alpha"),
            item("event", EAST, content="gamma delta"),
            item("event", [4, 3, 0, 0], content="alpha beta"),
        ]
    )
    db.flush()
    assert hashes(db.recall("alpha", mode="keyword", vector=EAST)) == [worded, both]
    by_vector = db.recall("alpha", mode="vector", vector=EAST)
    assert hashes(by_vector) == [near, both, worded]
    assert [hit.score for hit in by_vector] == pytest.approx([1, 0.8, 0], abs=0.02)
    assert hashes(db.recall("alpha", vector=EAST)) == [both, worded, near]
    assert (db.describe().embedder, db.describe().dimensions) == ("none", 4)


def test_case_3_beliefs_among_500_matching_events(db):
    db.add_batch([item("event", [1, n / 1000, 0, 0], content="coffee") for n in range(500)])
    beliefs = db.add_batch([item("belief", NORTH, **belief(importance=0.5))] * 3)
    for options in ({"type": "belief"}, {"where": {"importance": 0.5}}):
        assert every_read(db, "coffee", k=3, **options) == [sorted(beliefs)] * 5


def test_case_superseded_and_forgotten_grains_are_in_no_result(db):
    old = db.add("belief", belief(), vector=EAST)
    assert every_read(db, "coffee") == [[old]] * 5
    new = db.supersede(old, {"confidence": 0.5}, vector=NORTH)
    for options in ({}, {"type": "belief"}, {"where": {"subject": "john"}}):
        assert every_read(db, "coffee", **options) == [[new]] * 5
        assert (
            every_read(db, "coffee", include_superseded=True, **options) == [sorted([old, new])] * 5
        )
    db.forget(new)
    assert every_read(db, "coffee") == [[]] * 5
    db.forget(old)
    assert every_read(db, "coffee", include_superseded=True) == [[]] * 5
    with pytest.raises(grainmesh.NotFound):
        db.get(old)


def test_case_scripts_without_spaces_and_folding(db):
    queries = {
        "我喜欢机器学习": "学习",
        "東京でラーメンを食べました": "ラーメン",
        "나는 커피를 좋아합니다": "커피",
        "ฉันชอบกินข้าวผัด": "ข้าวผัด",
        "मुझे हिन्दी पसंद है": "हिन्दी",
        "Un CAFÉ à Zürich": "cafe zurich",
        "She was running": "runs",
        "it's what it is": "it's",
    }
    addresses = db.add_batch([item("event", content=text) for text in queries])
    for address, query in zip(addresses, queries.values(), strict=True):
        assert hashes(db.recall(query)) == [address], query
    assert db.recall('terms:* OR "(^') == db.recall("???") == []


def test_each_type_is_found_by_its_own_text(db):
    words = "coffee onboarding lisbon ship sunny thermometer billing stale freeze retrieve"
    db.add_batch([item(name, **fields) for name, fields in ONE_OF_EACH.items()])
    found = [[hit.grain.type for hit in db.recall(word)] for word in words.split()]
    assert found == [[name] for name in ONE_OF_EACH]
