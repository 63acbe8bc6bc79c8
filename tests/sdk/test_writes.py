"""Adding, superseding and forgetting, through every interface."""

from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

import grainmesh
from grainmesh_api import codec
from tests.support.grains import ADDRESS, ONE_OF_EACH, belief, hashes, item
from tests.support.shared import shared_lines
from tests.support.strategies import exact, nested


def test_all_ten_types_go_in_and_come_out(db):
    for type_name, fields in ONE_OF_EACH.items():
        grain = db.get(address := db.add(type_name, fields))
        assert grain.hash == address == sha256(grain.blob).hexdigest()
        assert (grain.type, grain.superseded_by) == (type_name, None)
        assert grain.fields.items() >= fields.items()
        assert hashes(db.scan(type=type_name)) == [address]
    (namespace,) = db.namespaces()
    assert (namespace.name, namespace.types) == ("default", dict.fromkeys(ONE_OF_EACH, 1))


def test_get_many_keeps_order_repeats_and_gaps(db):
    a, b = db.add_batch([item("event", content="a"), item("event", content="b")])
    found = db.get_many([b, ADDRESS, a, b] * 300)
    assert [grain and grain.hash for grain in found] == [b, None, a, b] * 300
    assert db.get_many([]) == db.add_batch([]) == []
    for call in (db.get, db.history, db.forget, lambda address: db.supersede(address, {})):
        with pytest.raises(grainmesh.NotFound):
            call(ADDRESS)


def test_case_numbers_keep_their_values_and_types(db):
    context = {"big": 2**63 - 1, "bigger": 2**64 - 1, "int": 1, "float": 1.0, "more": [None, b"x"]}
    first = db.add("state", {"context": context})
    second = db.supersede(first, {"context": context | {"deep": nested(30)}})
    assert exact(db.get(first).fields["context"]) == exact(context)
    assert exact(db.get(second).fields["context"]) == exact(context | {"deep": nested(30)})


def test_case_times_in_two_zones_are_one_instant(db):
    times = ["2026-01-15T12:00+02:00", "2026-01-15T10:00Z", 1768471200000]
    assert len({db.add("belief", belief(created_at=time)) for time in times}) == db.count() == 1
    with pytest.raises(grainmesh.InvalidArgument, match=r"created_at.*no time zone"):
        db.add("belief", belief(created_at="2026-01-15T10:00"))


def test_guarantee_5_foreign_blobs_keep_their_bytes(db):
    for line in shared_lines("areev-blobs.jsonl"):
        blob = bytes.fromhex(line["blob_hex"])
        assert db.put_blob(blob) == line["hash"]
        namespace = codec.fields_of(blob).get("namespace", "default")
        assert db.get(line["hash"], namespace=namespace).blob == blob


def test_a_blob_goes_to_its_own_namespace_or_else_the_calls(db):
    named = codec.encode("belief", belief(created_at=1), "own").blob
    assert db.get(db.put_blob(named), namespace="own").blob == named
    with pytest.raises(grainmesh.InvalidArgument, match="namespace"):
        db.put_blob(named, namespace="other")
    opaque = b"\x01\x00\x2a" + bytes(6) + b"\x81\xa1t\xa3new"
    address = db.put_blob(opaque, namespace="given")
    assert [(g.type, g.blob) for g in db.scan(namespace="given")] == [("0x2a", opaque)]
    with pytest.raises(grainmesh.InvalidArgument, match="opaque"):
        db.supersede(address, {"subject": "x"}, namespace="given")


def test_guarantee_6_equal_adds_are_two_grains_and_one_blob_is_one(db):
    twins = [*db.add_batch([item("belief", **belief())] * 50), db.add("belief", belief())]
    assert db.put_blob(db.get(twins[0]).blob) == twins[0]
    assert len(set(twins)) == db.count() == 51


def test_guarantee_2_a_batch_is_seen_whole_or_not_at_all(db):
    def write_then_count(number):
        (address, *_) = db.add_batch([item("event", content=f"w{number}")] * 7)
        assert address in hashes(db.recall(f"w{number}", mode="keyword"))
        return len(list(db.scan(page_size=1000)))

    with ThreadPoolExecutor(4) as pool:
        assert {seen % 7 for seen in pool.map(write_then_count, range(24))} == {0}
    assert db.count() == 24 * 7


def test_supersede_changes_some_fields_and_keeps_the_history(db):
    first = db.add("belief", belief(importance=0.5, tags=["a"]))
    second = db.supersede(first, {"object": "tea", "importance": None})
    third = db.supersede(second, {"object": "water"})
    old, new = db.get(first), db.get(second)
    assert (old.superseded_by, old.system_valid_to) == (second, new.stored_at)
    assert (new.fields["object"], new.fields["tags"]) == ("tea", ["a"])
    assert new.fields["derived_from"] == [first] and "importance" not in new.fields
    for version in (first, second, third):
        assert hashes(db.history(version)) == [first, second, third]
    db.forget(second)
    assert hashes(db.history(first)) == hashes(db.history(third)) == [first, third]
    db.forget(third)
    assert (db.count(), db.count(include_superseded=True)) == (0, 1)
    (namespace,) = db.namespaces()
    assert (namespace.grains, namespace.superseded, namespace.forgotten) == (0, 1, 2)


def test_case_two_writers_supersede_one_version(db):
    first = db.add("belief", belief())

    def attempt(number):
        try:
            return "won", db.supersede(first, {"object": f"drink {number}"})
        except grainmesh.Conflict as conflict:
            return "lost", conflict.winner

    with ThreadPoolExecutor(8) as pool:
        outcomes = sorted(pool.map(attempt, range(8)))
    winner = db.get(first).superseded_by
    assert outcomes == [("lost", winner)] * 7 + [("won", winner)]
    assert hashes(db.scan()) == [winner]


def test_a_forgotten_grain_cannot_come_back_and_fails_its_batch(db):
    fields = belief(created_at=5)
    db.forget(db.add("belief", fields))
    with pytest.raises(grainmesh.Denied, match=r"grains\[1\].*forgotten"):
        db.add_batch([item("event", content="fine"), item("belief", **fields)])
    assert db.count() == 0


def test_large_replies_are_paged_by_bytes(db):
    padding = bytes(900_000)
    current = db.add_batch([item("event", content="large", pad=padding)] * 6)
    versions = [current.pop()]
    for number in range(5):
        versions.append(db.supersede(versions[-1], {"number": number}))
    current.append(versions[-1])
    assert hashes(db.history(versions[2])) == versions
    assert hashes(db.get_many(current)) == current
    for grains in (db.scan(), [hit.grain for hit in db.recall("large")]):
        assert {g.hash: g.fields["pad"] for g in grains} == dict.fromkeys(current, padding)
    assert len(list(db.export_transfers())) == 11
