"""Each refusal names the field and the cause, and writes nothing."""

import pytest

import grainmesh
from grainmesh_api.calls import Transfer
from grainmesh_api.codec import Draft
from tests.support.grains import ADDRESS, belief, item
from tests.support.strategies import nested

NAN = float("nan")
GOOD = item("event", content="fine")
BLOB = b"\x01\x00\x01" + bytes(6) + b"\x81\xa1t\xa1x"


def test_bad_writes(db):
    kept = db.add("belief", belief(), vector=[1, 0, 0, 0])
    before = list(db.export_transfers())
    large = item("event", content="x", pad=bytes(1_000_000))

    def bring(*arguments, **options):
        return lambda: db.import_transfers([Transfer(*arguments, **options)])

    for attempt, message in [
        (lambda: db.add("belief", {"subject": "a", "relation": "b"}), "object: is required"),
        (lambda: db.add("fact", belief()), 'type: unknown grain type.*"belief"'),
        (lambda: db.add("belief", "text"), "fields: must be a map"),
        (lambda: db.add("belief", belief(confidence=NAN)), "confidence: must be finite"),
        (lambda: db.add("event", {"content": "x" * 2**20}), "1 MiB"),
        (lambda: db.add("state", {"context": nested(32)}), "context.*32 levels"),
        (lambda: db.add("belief", belief(), namespace="n" * 257), "namespace.*256 bytes"),
        (lambda: db.add("belief", belief(), namespace=""), "namespace.*empty"),
        (lambda: db.add("belief", belief(), vector=[1, NAN, 0, 0]), "vector.*NaN"),
        (lambda: db.add("belief", belief(), vector=[0, 0, 0, 0]), "vector.*zeros"),
        (lambda: db.add("belief", belief(), vector=[1, 0, 0]), "vector: has 3.*4"),
        (lambda: db.add_batch([GOOD, item("event", [1], content="x")]), r"grains\[1\].vector"),
        (lambda: db.add_batch([GOOD, item("goal")]), r"grains\[1\].description"),
        (lambda: db.add_batch([GOOD | {"vectr": [1]}]), r"grains\[0\].vectr"),
        (lambda: db.add_batch([GOOD | {"namespace": "b"}]), r"grains\[0\].namespace"),
        (lambda: db.add_batch([GOOD] * 10_001), "grains.*10,000"),
        (lambda: db.add_batch([large] * 17), "grains.*16 MiB"),
        (lambda: db.put_blob(BLOB[:-1]), "blob: is corrupt"),
        (lambda: db.supersede(kept, {"subject": None}), "subject: is required"),
        (lambda: db.supersede(kept, {"confidence": 2}), "confidence: must be at most 1"),
        (lambda: db.supersede(kept, {"namespace": "b"}), "namespace"),
        (lambda: db.supersede(kept, {"type": "event"}), "type"),
        (lambda: db.supersede(kept, {"context": nested(32)}), "context.*32 levels"),
        (lambda: db.supersede(kept, {"object": "tea"}, vector=[1]), "vector: has 1"),
        (lambda: db.forget(kept[:8]), "hash.*64 hex digits"),
        (lambda: db.import_transfers([{"hash": ADDRESS}]), r"transfers\[0\]: must be a Transfer"),
        (bring(Draft(BLOB), lasting_id="text"), r"transfers\[0\].lasting_id"),
        (bring(hash=kept, forgotten=1), r"transfers\[0\].forgotten"),
        (bring(Draft(BLOB, stamp=0)), r"transfers\[0\].stamp"),
        (bring(Draft(BLOB, vector=b"\xff" * 16)), r"transfers\[0\].vector.*NaN"),
        (bring(Draft(BLOB), ADDRESS), r"transfers\[0\].hash: is not the address"),
    ]:
        with pytest.raises(grainmesh.InvalidArgument, match=message):
            attempt()
    assert list(db.export_transfers()) == before
    assert [namespace.name for namespace in db.namespaces()] == ["default"]


def test_bad_reads(db):
    db.add("belief", belief(), vector=[1, 0, 0, 0])
    for attempt, message in [
        (lambda: db.recall("x" * 8193), "query.*8 KiB"),
        (lambda: db.recall("x", k=0), "k: .*1 to 1,000"),
        (lambda: db.recall("x", k=1001), "k: .*1 to 1,000"),
        (lambda: db.recall("x", mode="semantic"), "mode"),
        (lambda: db.recall("x", mode="vector"), "vector: is needed"),
        (lambda: db.recall(vector=[1, 0]), "vector: has 2"),
        (lambda: list(db.scan(page_size=1001)), "page_size"),
        (lambda: db.count(type="episode"), 'type.*"event"'),
        (lambda: db.count(type=""), "unknown grain type"),
        (lambda: db.get_many(None), "hashes"),
    ]:
        with pytest.raises(grainmesh.InvalidArgument, match=message):
            attempt()


def test_case_a_misspelled_option_or_filter_field_is_named(db):
    db.add("belief", belief())
    with pytest.raises(TypeError, match="namespce"):
        db.recall("coffee", namespce="other")
    for where, message in [
        ({"subjct": "john"}, 'where.subjct.*did you mean "subject"'),
        ({"or": [{"subject": "john"}, {"not": {"usr_id": "a"}}]}, "usr_id"),
        ({"importance": {"above": 1}}, "where.importance: unknown operator 'above'"),
        ({"importance": "high"}, "where.importance: must be a number"),
        ({"tool_name": "x"}, "type belief has no such field"),
        ({"subject": None}, "exists"),
        ({"tags": []}, "empty"),
        ({"subject": {}}, "no operator"),
    ]:
        for read in (db.count, db.recall, lambda **options: list(db.scan(**options))):
            with pytest.raises(grainmesh.InvalidArgument, match=message):
                read(type="belief", where=where)


def test_filters_have_the_same_limits_everywhere(db):
    db.add("belief", belief())

    def deep(levels, beside):
        where = {"subject": "john"}
        for _ in range(levels):
            where = {"and": [where], **beside}
        return where

    for most, where in [
        (32, lambda n: deep(n, {})),
        (16, lambda n: deep(n, {"relation": "likes"})),
        (1000, lambda n: {"or": [{"subject": "john"}] * n}),
    ]:
        assert db.count(where=where(most)) == 1
        with pytest.raises(grainmesh.InvalidArgument, match=r"32 levels|1,000 conditions"):
            db.count(where=where(most + 1))
