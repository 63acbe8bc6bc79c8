from concurrent.futures import ThreadPoolExecutor

import pytest

import grainmesh


def state(key, **context):
    return {"fields": {"entity_id": key, "context": context}}


def current(db):
    return [(g.fields["entity_id"], g.fields["context"]) for g in db.scan(type="state")]


def test_a_state_takes_the_place_of_those_with_its_key(db):
    event = db.add("event", {"content": "not a state", "entity_id": "a"})
    first = state("a", n=1)
    first["fields"] |= {"importance": 0.5, "mine": 1}
    old, _ = db.put_states([first, state("b", n=2)])
    (new,) = db.put_states([state("a", n=3) | {"vector": [1, 0]}])
    assert current(db) == [("a", {"n": 3}), ("b", {"n": 2})]
    assert not {"importance", "mine"} & db.get(new).fields.keys()
    assert [grain.hash for grain in db.history(new)] == [old, new]
    assert db.recall(vector=[1, 0])[0].grain.hash == new
    assert db.get(event).superseded_by is None

    *_, last = db.put_states([state("a", n=n) for n in (4, 5, 6)])
    assert db.count(type="state", where={"entity_id": "a"}) == 3
    (only,) = db.put_states([state("a", n=7)])
    assert current(db) == [("a", {"n": 7}), ("b", {"n": 2})]
    assert [grain.hash for grain in db.history(only)] == [old, new, last, only]


def test_writers_that_race_for_a_new_key_make_one_history(db):
    with ThreadPoolExecutor(8) as pool:
        hashes = [*pool.map(lambda n: db.put_states([state("a", n=n)])[0], range(24))]
    assert db.count() == 1
    assert {grain.hash for grain in db.history(hashes[0])} == set(hashes)


def test_a_refused_state_leaves_all_as_it_was(embedded):
    locked = state("locked", n=0)
    locked["fields"]["invalidation_policy"] = {"mode": "locked"}
    embedded.put_states([state("a", n=1), locked])
    before = current(embedded)
    for bad, error, named in [
        (state("locked", n=1), grainmesh.Denied, "locked"),
        ({"fields": {"context": {}}}, grainmesh.InvalidArgument, r"states\[1\].fields.entity_id"),
        ({"fields": {"entity_id": "b"}}, grainmesh.InvalidArgument, r"states\[1\].context"),
        ({"feilds": {}}, grainmesh.InvalidArgument, r"states\[1\]"),
    ]:
        with pytest.raises(error, match=named):
            embedded.put_states([state("a", n=2), bad])
    assert current(embedded) == before
