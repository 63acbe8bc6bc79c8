import json

import pytest

from grainmesh.files import export_file
from tests.support.files import (
    address,
    bundle,
    bundle_records,
    container,
    event_blob,
    foreign_blob,
    record,
)
from tests.support.grains import belief, hashes

OLD = foreign_blob(ns="team", o="coffee")
KEPT = event_blob("kept", "team")


def names(db):
    return [namespace.name for namespace in db.namespaces()]


@pytest.mark.parametrize("parents", [address(OLD), [address(OLD), address(KEPT)]])
@pytest.mark.parametrize("repeated", [True, False])
def test_a_supersession_follows_derived_from(load, embedded, parents, repeated):
    new = foreign_blob(ns="team", o="tea", df=parents)
    added = [record(1, KEPT), record(1, OLD), *[record(1, new)] * repeated]
    report = load(".mgb", bundle(*added, record(2, new)))
    assert (report.added, report.present) == (3, 0)
    assert hashes(embedded.history(address(new), namespace="team")) == [address(OLD), address(new)]


def test_a_derived_grain_is_no_supersession(load, embedded):
    load(".mgb", bundle(record(1, OLD), record(1, foreign_blob(ns="team", df=address(OLD)))))
    assert embedded.count(namespace="team") == 2


@pytest.mark.parametrize("operation", [1, 3])
def test_a_forget_finds_the_grain_wherever_it_is(load, embedded, operation):
    nameless = foreign_blob()
    for namespace in ("a", "b"):
        embedded.put_blob(nameless, namespace=namespace)
    embedded.put_blob(KEPT)
    assert load(".mgb", bundle(record(operation, of=nameless))).forgotten == 2
    counts = {found.name: (found.grains, found.forgotten) for found in embedded.namespaces()}
    assert counts == {"a": (0, 1), "b": (0, 1), "team": (1, 0)}


def test_a_given_namespace_confines_a_forget(load, embedded):
    nameless = foreign_blob()
    for namespace in ("a", "b"):
        embedded.put_blob(nameless, namespace=namespace)
    load(".mgb", bundle(record(3, of=nameless)), namespace="a")
    assert (embedded.count(namespace="a"), embedded.count(namespace="b")) == (0, 1)


def test_a_forget_follows_an_add_in_the_same_bundle(load, embedded):
    load(".mgb", bundle(record(1, OLD), record(3, of=OLD)))
    assert embedded.count(namespace="team") == 0
    assert names(embedded) == ["team"]


def test_an_older_bundle_does_not_bring_a_grain_back(load, embedded):
    embedded.add("belief", belief(), namespace="bystander")
    load(".mgb", bundle(record(1, KEPT), record(1, of=OLD), record(3, of=OLD)))
    assert load(".mgb", bundle(record(1, KEPT), record(1, OLD))).refused == 1
    assert [(n.name, n.forgotten) for n in embedded.namespaces()] == [("bystander", 0), ("team", 1)]


def test_a_bundle_of_forgets_alone_guards_the_namespaces_that_exist(load, embedded):
    forget = bundle(record(1, of=OLD), record(3, of=OLD))
    assert load(".mgb", forget).unplaced == 1
    assert names(embedded) == []
    embedded.put_blob(KEPT)
    assert load(".mgb", forget).unplaced == 0
    assert load(".mgb", bundle(record(1, OLD))).refused == 1


def test_what_is_written_has_the_form_that_areev_reads(embedded, tmp_path):
    path = tmp_path / "out.mgb"
    old, gone = embedded.add("belief", belief()), embedded.add("belief", belief("mary"))
    export_file(embedded, path)
    assert path.read_bytes()[:4] == b"MGB1"
    new = embedded.supersede(old, {"object": "tea"})
    embedded.forget(gone)
    export_file(embedded, path)
    data = path.read_bytes()
    assert [found[:2] for found in bundle_records(data)] == [
        (1, old),
        (1, new),
        (2, new),
        (3, gone),
    ]
    metadata = json.loads(data[8 : 8 + int.from_bytes(data[4:8], "little")])
    assert {type(value) for value in metadata.values()} == {str}


FAULTS = {
    "magic": (b"MGB3", "not MGB1 or MGB2"),
    "empty": (b"", "not MGB1 or MGB2"),
    "container": (container([OLD]), "name it .mg"),
    "metadata length": (b"MGB2\xff\xff\xff\xff{}", "cut short"),
    "metadata": (b"MGB2\x02\0\0\0{]", "metadata is corrupt"),
    "head": (bundle(record(1, KEPT), record(1, OLD)[:20]), "record 2: is cut short"),
    "blob": (bundle(record(1, KEPT), record(1, OLD)[:-1]), "record 2: is cut short"),
    "operation": (bundle(record(4, OLD)), "record 1: has operation 4"),
    "address": (bundle(record(1, OLD, of=KEPT)), "record 1: its blob does not match"),
    "length": (bundle(record(1, OLD)[:41] + b"\xff" * 4), "limit of 1 MiB"),
    "not a blob": (bundle(record(1, b"\x07" * 12)), "record 1: blob: has format version 7"),
    "no predecessor": (bundle(record(2, OLD)), "record 1, a supersession: derived_from"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_bundle_is_refused(refusal, fault):
    data, cause = FAULTS[fault]
    assert cause in refusal(".mgb", data)
