import json

import pytest

from grainmesh.files import batches, export_file
from tests.support.files import address, event_blob, event_line, foreign_blob, json_lines
from tests.support.grains import hashes

TWINS = json_lines(event_line("same"), event_line("same"), event_line("é"))
BLOB = event_blob("kept")


def test_equal_lines_are_two_grains_and_a_rerun_adds_none(load, embedded):
    assert load(".jsonl", TWINS).added == 3
    again = load(".ndjson", TWINS)
    assert (again.added, again.present, embedded.count()) == (0, 3, 3)


RESAVED = {
    "bom": b"\xef\xbb\xbf" + TWINS,
    "crlf": TWINS.replace(b"\n", b"\r\n"),
    "blank lines": b"\n" + TWINS.replace(b"\n", b"\n \t\n"),
    "no final newline": TWINS.rstrip(),
    "spacing and escapes": TWINS.replace(b": ", b":").replace(b"\\u00e9", "é".encode()),
    "key order": json_lines(*(dict(reversed(json.loads(x).items())) for x in TWINS.splitlines())),
}


@pytest.mark.parametrize("way", RESAVED)
def test_a_resaved_file_is_the_same_file(load, way):
    load(".jsonl", TWINS)
    assert load(".jsonl", RESAVED[way]).present == 3


def test_another_file_with_the_same_line_adds_a_grain(load):
    load(".jsonl", TWINS)
    assert load(".jsonl", json_lines(event_line("same"))).added == 1


def test_a_rerun_does_not_bring_back_a_forgotten_line(load, embedded):
    load(".jsonl", TWINS)
    embedded.forget(embedded.recall("é")[0].grain.hash)
    assert (load(".jsonl", TWINS).refused, embedded.count()) == (1, 2)


def test_a_line_names_its_namespace_or_takes_the_given_one(load, embedded):
    inner = {"type": "event", "fields": {"content": "x", "namespace": "b"}}
    data = json_lines(event_line("x", namespace="a"), inner, event_line("x", namespace=None))
    assert load(".jsonl", data, namespace="c").namespaces == ["a", "b", "c"]
    assert load(".jsonl", data).added == 1
    assert [found.grains for found in embedded.namespaces()] == [1, 1, 1, 1]


def test_iso_times_are_instants(load, embedded):
    times = ["2026-01-15T12:00:00+02:00", "2026-01-15T10:00Z", 1768471200000]
    lines = ({"type": "event", "fields": {"content": "x", "created_at": time}} for time in times)
    assert (load(".jsonl", json_lines(*lines)).present, embedded.count()) == (2, 1)


def test_status_and_forgets_are_applied(load, embedded):
    old, new, gone = (event_blob(content) for content in ("old", "new", "gone"))
    lines = json_lines(
        {"blob_hex": old.hex(), "type": "fact", "fields": {"ignored": True}, "hash": address(old)},
        {"blob_hex": new.hex(), "supersedes": address(old)},
        {"blob_hex": gone.hex()},
        {"hash": address(new), "verification_status": "verified"},
        {"hash": address(gone), "forgotten": True},
    )
    load(".jsonl", lines)
    assert hashes(embedded.history(address(old))) == [address(old), address(new)]
    assert [grain.verification_status for grain in embedded.scan()] == ["verified"]


def test_only_blobs_that_fields_cannot_rebuild_are_exported_as_hex(embedded, tmp_path):
    numbers = {"big": 2**64 - 1, "one": 1, "float": 1.0}
    embedded.add("state", {"context": numbers, "created_at": 5})
    embedded.add("state", {"context": {"raw": b"\xff"}})
    embedded.put_blob(foreign_blob(ns="default"))
    export_file(embedded, tmp_path / "out.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_bytes().splitlines()]
    assert ["blob_hex" in line for line in lines] == [False, True, True]
    assert repr(lines[0]["fields"]["context"]) == repr(dict(sorted(numbers.items())))


def state(context):
    return b'{"grain_type": "state", "fields": {"context": %s}}' % context


DATED = {"type": "event", "fields": {"content": "edited", "created_at": 1000}}
FAULTS = {
    "not json": (b'{"grain_type": ', "is not valid JSON"),
    "two objects": (b"{} {}", "one whole object on each line"),
    "array": (b"[" + TWINS, "is a JSON array"),
    "scalar": (b"7", "must be a JSON object"),
    "nan": (state(b'{"x": NaN}'), "has NaN"),
    "overflow": (state(b'{"x": 1e999}'), "context.x: must be finite"),
    "duplicate key": (state(b'{"x": 1, "x": 2}'), "the key 'x' twice"),
    "wide integer": (state(b'{"x": 18446744073709551616}'), "context.x: the integer does not fit"),
    "huge integer": (state(b'{"x": %s}' % (b"9" * 5000)), "64 bits"),
    "deep": (state(b"[" * 100_000), "nested deeper"),
    "surrogate": (state(b'{"x": "\\ud800"}'), "surrogate"),
    "latin-1": (state(b'{"x": "\xe9"}'), "is not UTF-8"),
    "utf-16": (state(b"{}").decode().encode("utf-16"), "UTF-16"),
    "long": (b" " * (17 << 20), "limit of 16 MiB"),
    "unknown key": (json_lines(event_line("x", namspace="a")), "'namspace' (did you mean"),
    "no type": (json_lines({"fields": {}}), "grain_type: is required"),
    "old type": (json_lines({"type": "fact", "fields": {}}), 'it is now "belief"'),
    "two types": (json_lines(event_line("x", type="goal")), "differs"),
    "missing field": (json_lines({"type": "goal", "fields": {}}), "description: is required"),
    "zoneless time": (
        json_lines({"type": "event", "fields": {"content": "x", "created_at": "2026-01-15T10:00"}}),
        "has no time zone",
    ),
    "wrong hash": (json_lines(DATED | {"hash": address(BLOB)}), 'remove "hash"'),
    "hash without time": (json_lines(event_line("x", hash=address(BLOB))), "no created_at"),
    "hash alone": (json_lines({"hash": address(BLOB)}), "a hash but no grain"),
    "bad hex": (json_lines({"blob_hex": "xyz"}), "blob_hex: must be"),
    "blob elsewhere": (json_lines({"blob_hex": BLOB.hex(), "namespace": "a"}), "'default'"),
    "forgotten with content": (json_lines(DATED | {"forgotten": True}), "without content"),
    "forgotten as text": (json_lines({"hash": address(BLOB), "forgotten": "no"}), "true or false"),
    "vector size": (json_lines(event_line("x", vector=[1, 2, 3])), "that of line 1 has 2"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_line_is_named_and_nothing_is_written(refusal, fault):
    line, cause = FAULTS[fault]
    message = refusal(".jsonl", json_lines(event_line("fine", vector=[1, 2])) + b"\n" + line)
    assert "given.jsonl: line 3: " in message
    assert cause in message


def test_vectors_must_fit_the_store(refusal, embedded):
    embedded.add("event", {"content": "x"}, vector=[1, 2, 3])
    message = refusal(".jsonl", json_lines(event_line("x"), event_line("y", vector=[1, 2])))
    assert "line 2: vector: has 2 numbers, but this store's vectors have 3" in message


def test_a_fault_after_many_batches_writes_nothing(refusal):
    lines = json_lines(*(event_line(f"line {number}") for number in range(5000)))
    assert "line 5001" in refusal(".jsonl", lines + b"{")


def test_large_lines_are_split_into_batches_that_fit(load):
    assert load(".jsonl", json_lines(*[event_line("x", vector=[1] * 16_384)] * 300)).added == 300


def test_each_namespace_keeps_its_order_across_batches(load, embedded, monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_ENTRIES", 4)
    monkeypatch.setattr(batches, "_WAITING_ENTRIES", 7)
    homes = "aabacaaacb" * 5
    load(".jsonl", json_lines(*(event_line(str(n), namespace=ns) for n, ns in enumerate(homes))))
    for name in "abc":
        stored = [t.hash for t in embedded.export_transfers(namespace=name)]
        numbers = [int(g.fields["content"]) for g in embedded.get_many(stored, namespace=name)]
        assert numbers == [number for number, home in enumerate(homes) if home == name]


def test_an_interrupted_import_is_completed_by_the_next(load, embedded):
    lines = json_lines(*(event_line(f"line {number}") for number in range(2500)))

    def interrupt(stage, done, total):
        if stage == "importing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load(".jsonl", lines, progress=interrupt)
    report = load(".jsonl", lines)
    assert (report.present, report.added, embedded.count()) == (250, 2250, 2500)
