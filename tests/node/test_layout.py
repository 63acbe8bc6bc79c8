"""What is in RocksDB and in the indexes, and how much of it a read touches."""

import struct

import tantivy

from grainmesh_node.storage import keys
from grainmesh_node.storage.database import Snapshot
from grainmesh_node.tenants import tenants_of
from grainmesh_node.vectors.edge import EdgeEngine
from tests.support.grains import belief, hashes, item
from tests.support.nodes import opened, rows

EAST = [1, 0, 0, 0]
SECRET = belief(
    "secret", "secret", "secret", user_id="secret", tags=["secret"], related_to=[{"hash": "secret"}]
)


def test_keys_lie_under_their_namespace_and_hold_no_values(tmp_path):
    with opened(tmp_path) as (db, node):
        db.supersede(db.add("belief", SECRET, vector=EAST, namespace="foo"), {}, namespace="foo")
        stored = rows(node.database)
    prefix = keys.prefix_of("foo")
    assert prefix == b"\x00\xb0\x00\x03foo"  # SHA-256("foo") starts with 2c26
    outside = {key for key in stored if not key.startswith((prefix, keys.LOCAL))}
    assert outside == {keys.CLOCK, keys.MODEL}
    assert not [key for key in stored if b"secret" in key]
    holding = {key[len(prefix) :][:1] for key, value in stored.items() if b"secret" in value}
    assert holding == {keys.RECORD}


def traces(folder):
    """The live postings and points of the default namespace."""
    searcher = tantivy.Index.open(str(folder / "bm25-index")).searcher()
    engine = EdgeEngine(folder / "vector-index")
    try:
        assert engine.bookmark()
        points = engine.search(tenants_of("default", True), struct.pack("<4f", *EAST), 10, None)
    finally:
        engine.close()
    return searcher.num_docs - 1, len(points)  # one document is the bookmark


def test_case_forget_leaves_no_posting_vector_or_index_key(tmp_path):
    with opened(tmp_path) as (db, _):
        old = db.add("belief", SECRET, vector=EAST)
        new = db.supersede(old, {}, vector=EAST)
    assert traces(tmp_path) == (2, 2)
    with opened(tmp_path) as (db, node):
        db.forget(old)
        db.forget(new)
        stored = rows(node.database, prefix := keys.prefix_of("default"))
    assert {key[len(prefix) :][:1] for key in stored} == {keys.STATE, keys.ADDRESS, keys.JOURNAL}
    assert not [value for value in stored.values() if b"secret" in value]
    assert traces(tmp_path) == (0, 0)


def test_selective_filters_do_not_scan(tmp_path, monkeypatch):
    reads = []
    get, suffixes = Snapshot.get, Snapshot.suffixes

    def counted_suffixes(*arguments):
        reads.extend(found := suffixes(*arguments))
        return found

    monkeypatch.setattr(Snapshot, "get", lambda self, key: reads.append(key) or get(self, key))
    monkeypatch.setattr(Snapshot, "suffixes", counted_suffixes)
    with opened(tmp_path) as (db, _):
        rare = db.add("belief", belief("rare", tags=["all", "few"], created_at=5))
        db.add_batch([item("event", content="coffee", tags=["all"], subject="usual")] * 3000)
        for options in (
            {"type": "belief"},
            {"where": {"subject": "rare"}},
            {"where": {"tags": ["all", "few"]}},
            {"where": {"created_at": {"lt": 10}}},
            {"where": {"or": [{"subject": "rare"}, {"user_id": "nobody"}]}},
        ):
            reads.clear()
            assert hashes(db.scan(**options)) == hashes(db.recall("coffee", **options)) == [rare]
            assert db.count(**options) == 1
            assert 0 < len(reads) < 100, options
        reads.clear()
        assert (len(db.recall(k=5)), db.count()) == (5, 3001)
        assert len(reads) < 100
