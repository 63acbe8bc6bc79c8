"""Recall over several namespaces. In a cluster, these names are in both cells."""

import pytest

import grainmesh
from grainmesh_api.slots import SLOTS, slot_of
from tests.support.cluster_load import note
from tests.support.grains import hashes

NAMES = [f"team-{number}" for number in range(6)]
assert {slot_of(name) < SLOTS // 2 for name in NAMES} == {True, False}


def test_the_best_of_the_named_namespaces_are_merged(db):
    added = [note(db, "coffee", name, vector=[1, n]) for n, name in enumerate(NAMES)]
    note(db, "coffee", "unnamed", vector=[1, 0])
    hits = db.recall(vector=[1, 0], mode="vector", namespaces=NAMES, k=4)
    assert hashes(hits) == added[:4]
    assert [hit.grain.namespace for hit in hits] == NAMES[:4]
    for mode in ("keyword", "hybrid"):
        assert set(hashes(db.recall("coffee", mode=mode, namespaces=[*NAMES, "empty"]))) == {*added}


def test_without_a_query_the_newest_come_first(db):
    added = [
        db.add("event", {"content": "tea", "created_at": 1000 + n}, namespace=name)
        for n, name in enumerate(NAMES)
    ]
    assert hashes(db.recall(namespaces=NAMES * 2, k=4)) == added[::-1][:4]


@pytest.mark.parametrize("namespaces", [[], "team-1", [""]])
def test_bad_namespaces_are_refused(embedded, namespaces):
    with pytest.raises(grainmesh.InvalidArgument, match="namespace"):
        embedded.recall("coffee", namespaces=namespaces)
