"""Guarantee 4, and moving a namespace's content."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import grainmesh
from grainmesh_api import codec
from grainmesh_api.calls import Imported, Transfer
from tests.support.clients import client_for
from tests.support.grains import ADDRESS, belief, hashes, item

EAST = [1, 0, 0, 0]


def test_case_foo_and_foobar(db):
    own = db.add("belief", belief(), vector=EAST, namespace="foo")
    alone = db.recall("coffee", namespace="foo")[0].score
    others = db.add_batch([item("belief", EAST, **belief())] * 20, namespace="foobar")
    for mode in ("keyword", "vector", "hybrid"):
        assert hashes(db.recall("coffee", mode=mode, vector=EAST, namespace="foo")) == [own]
    assert hashes(db.recall(namespace="foo")) == [own]
    assert hashes(db.scan(where={"subject": "john"}, namespace="foo")) == [own]
    assert [transfer.hash for transfer in db.export_transfers(namespace="foo")] == [own]
    assert db.recall("coffee", namespace="foo")[0].score == pytest.approx(alone, rel=1e-4)
    assert (db.count(namespace="foo"), db.count(namespace="fo"), db.count()) == (1, 0, 0)
    assert db.get_many(others, namespace="foo") == [None] * 20
    for call in (db.get, db.history, db.forget):
        with pytest.raises(grainmesh.NotFound):
            call(others[0], namespace="foo")
    assert [(n.name, n.grains) for n in db.namespaces()] == [("foo", 1), ("foobar", 20)]


def test_case_interleaved_writes_from_many_threads(db):
    def write(number):
        return db.add("event", {"content": f"note {number}"}, namespace="ab"[number % 2])

    with ThreadPoolExecutor(16) as pool:
        addresses = list(pool.map(write, range(160)))
    for start, namespace in enumerate("ab"):
        found = {g.hash: g.fields["content"] for g in db.scan(namespace=namespace)}
        assert found == {addresses[n]: f"note {n}" for n in range(start, 160, 2)}


def test_case_equal_content_forgotten_in_one_namespace(db):
    blob = b"\x01\x00\x02" + bytes(6) + b"\x82\xa7content\xa4same\xa1t\xa5event"
    (address,) = {db.put_blob(blob, vector=EAST, namespace=name) for name in "ab"}
    db.forget(address, namespace="a")
    for mode in ("keyword", "vector"):
        assert db.recall("same", mode=mode, vector=EAST, namespace="a") == []
        assert hashes(db.recall("same", mode=mode, vector=EAST, namespace="b")) == [address]


def test_two_spellings_of_a_name_are_one_namespace(db):
    address = db.add("belief", belief(), namespace="cafe\u0301")
    assert db.get(address, namespace="caf\u00e9").namespace == "caf\u00e9"


def test_case_export_then_import_into_an_empty_store(db, tmp_path):
    with client_for("embedded", tmp_path / "source") as source:
        versions = [source.add("belief", belief())]
        for drink in ("tea", "milk", "water"):
            versions.append(source.supersede(versions[-1], {"object": drink}, vector=EAST))
        gone = source.get(versions.pop(1))
        source.forget(gone.hash)
        transfers = list(source.export_transfers())
    assert db.import_transfers(transfers) == Imported(added=3)
    assert db.import_transfers(transfers) == Imported(present=3)
    assert list(db.export_transfers()) == transfers
    assert hashes(db.history(versions[1])) == versions
    assert hashes(db.recall(vector=EAST)) == versions[-1:]
    assert db.import_transfers([Transfer(codec.Draft(gone.blob))]) == Imported(refused=1)


def test_an_import_doubles_nothing_and_makes_no_cycle(db):
    draft = codec.encode("belief", belief(), "default")
    lines = [Transfer(draft, lasting_id=b"line 1"), Transfer(draft, lasting_id=b"line 2")]
    assert db.import_transfers(lines) == Imported(added=2)
    assert db.import_transfers(lines) == Imported(present=2)
    a, b = hashes(db.scan())
    links = [Transfer(hash=old, superseded_by=new) for old, new in [(a, b), (b, a), (a, ADDRESS)]]
    assert db.import_transfers(links) == Imported(conflicts=2)
    assert hashes(db.history(b)) == [a, b]
