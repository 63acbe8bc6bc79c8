import io
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import grainmesh
from grainmesh.files import export_file, import_file
from grainmesh_api import codec
from grainmesh_api.calls import Transfer
from grainmesh_api.formats import format_of
from tests.support.files import (
    EXTENSIONS,
    address,
    bundle_records,
    container,
    event_blob,
    event_line,
    foreign_blob,
    json_lines,
    sealed,
)
from tests.support.grains import ONE_OF_EACH, belief, hashes
from tests.support.shared import shared_file, shared_lines

every_format = pytest.mark.parametrize("extension", EXTENSIONS)


def contents(db):
    """All that a store tells of itself, but for the order and time of arrival."""
    found = {}
    for namespace in db.namespaces():
        name = namespace.name
        found[name] = namespace
        for transfer in db.export_transfers(namespace=name):
            if not (transfer.supersedes or transfer.superseded_by or transfer.verification_status):
                transfer.known_from = None  # only JSON Lines has it for these; see test_time.py
            found[name, transfer.hash] = transfer
            if transfer.draft:
                found[name, transfer.hash, "all"] = hashes(
                    db.history(transfer.hash, namespace=name)
                )
    return found


def versions(db, count, namespace):
    chain = [db.add("belief", belief(), namespace=namespace)]
    for number in range(1, count):
        chain.append(db.supersede(chain[-1], {"object": f"v{number}"}, namespace=namespace))
    return chain


def fill(db):
    for type_name, fields in ONE_OF_EACH.items():
        db.add(type_name, fields, namespace="all ten")
    versions(db, 3, "whole")
    for lost, name in enumerate(["first", "middle", "last"]):
        db.forget(versions(db, 3, name)[lost], namespace=name)
    db.forget(versions(db, 1, "emptied")[0], namespace="emptied")
    nameless = foreign_blob(s="john", r="likes", o="tea")
    for name in ("default", "kept", "changed", "lost"):
        db.put_blob(nameless, namespace=name)
    db.supersede(address(nameless), {"object": "milk"}, namespace="changed")
    db.forget(address(nameless), namespace="lost")
    opaque = db.put_blob(foreign_blob(0x0B, raw=b"\xff"))
    db.import_transfers([Transfer(hash=opaque, verification_status="retracted")])


@every_format
@pytest.mark.parametrize("interface", ["embedded", "server"])
def test_an_export_restores_the_same_store(db, other, tmp_path, extension):
    fill(other)
    path = tmp_path / f"all{extension}"
    exported, imported = export_file(other, path), import_file(db, path)
    assert contents(db) == contents(other)
    assert (imported.added, imported.present, imported.conflicts) == (exported.grains, 0, 0)
    assert exported.forgotten == 5
    assert import_file(db, path).present == exported.grains
    export_file(db, path)
    assert import_file(other, path).present == exported.grains
    assert contents(db) == contents(other)


@every_format
def test_a_later_export_brings_a_copy_up_to_date(embedded, other, tmp_path, extension):
    path = tmp_path / f"all{extension}"
    first, gone = embedded.add("belief", belief()), embedded.add("belief", belief("mary"))
    export_file(embedded, path)
    import_file(other, path)
    embedded.supersede(first, {"object": "tea"})
    embedded.forget(gone)
    export_file(embedded, path)
    assert import_file(other, path).forgotten == 1
    assert contents(other) == contents(embedded)


@every_format
def test_vectors_are_carried_or_reported(embedded, other, tmp_path, extension):
    embedded.add("belief", belief(), vector=[0.1, 0.7])
    path = tmp_path / f"all{extension}"
    left_out = export_file(embedded, path).vectors_left_out
    import_file(other, path)
    assert left_out == (extension != ".jsonl")
    assert (contents(other) == contents(embedded)) == (not left_out)


def test_one_namespace_is_exported_alone(embedded, other, tmp_path):
    for name in ("foo", "foobar"):
        embedded.add("belief", belief(), namespace=name)
    export_file(embedded, tmp_path / "foo.mg", namespace="foo")
    assert import_file(other, tmp_path / "foo.mg").namespaces == ["foo"]
    with pytest.raises(grainmesh.NotFound, match="no namespace 'fooo'"):
        export_file(embedded, tmp_path / "typo.mg", namespace="fooo")
    assert not (tmp_path / "typo.mg").exists()


@every_format
def test_a_failed_export_leaves_the_earlier_file(embedded, tmp_path, extension):
    embedded.add("belief", belief())
    (folder := tmp_path / "backups").mkdir()
    (path := folder / f"all{extension}").write_bytes(b"earlier")
    with pytest.raises(ZeroDivisionError):
        export_file(embedded, path, progress=lambda *_: 1 / 0)
    assert [file.read_bytes() for file in folder.iterdir()] == [b"earlier"]


def test_a_private_file_stays_private(embedded, tmp_path):
    (path := tmp_path / "all.jsonl").touch(0o600)
    export_file(embedded, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@every_format
@pytest.mark.parametrize("source", ["areev-blobs.jsonl", "areev-export.mgb"])
def test_areevs_blobs_go_in_and_come_out(embedded, other, tmp_path, source, extension):
    if source.endswith(".mgb"):
        records = bundle_records(shared_file(source).read_bytes())
        blobs = {blob for _, _, blob in records if blob}
    else:
        blobs = {bytes.fromhex(line["blob_hex"]) for line in shared_lines(source)}
    import_file(embedded, shared_file(source))
    export_file(embedded, tmp_path / f"out{extension}")
    names = import_file(other, tmp_path / f"out{extension}").namespaces
    grains = [g for name in names for g in other.scan(namespace=name, include_superseded=True)]
    assert {grain.blob for grain in grains} == blobs
    assert sum(grain.superseded_by is not None for grain in grains) == 1
    assert set(names) == {codec.payload_of(blob)["ns"] for blob in blobs}


texts = st.text(st.characters(codec="utf-8", exclude_characters="\ufeff"), max_size=8)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts
    | st.binary(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abé"), inner, max_size=3),
    max_leaves=8,
)
addresses = st.binary(min_size=32, max_size=32).map(bytes.hex)


@st.composite
def holdings(draw):
    held = []
    for number in range(draw(st.integers(0, 5))):
        namespace = draw(st.sampled_from(["default", "é", 'a"\n']))
        fields = {"context": {"value": draw(values)}, "created_at": number}
        ours = codec.encode("state", fields, namespace).blob
        blob = draw(st.sampled_from([ours, foreign_blob(ca=number)]))
        transfer = Transfer(codec.Draft(blob), address(blob))
        if draw(st.booleans()):
            transfer.superseded_by = draw(addresses)
            transfer.system_valid_to = draw(st.integers(0, codec.LATEST_MS))
        transfer.verification_status = draw(st.sampled_from([None, "verified", "contested"]))
        transfer.retractions = draw(st.sampled_from([None, [3, 4]]))
        has_past = transfer.superseded_by or transfer.verification_status or transfer.retractions
        transfer.known_from = draw(st.integers(0, 9)) if has_past else number
        held.append((namespace, transfer))
    lost = draw(st.sets(addresses, max_size=2))
    return held + [("é", Transfer(hash=hash, forgotten=True)) for hash in sorted(lost)]


def written(held, extension):
    with tempfile.TemporaryDirectory() as folder:
        format_of(path := Path(folder, f"file{extension}")).write(held, path)
        return path.read_bytes()


def entries_of(data, extension):
    return list(format_of(Path(f"file{extension}")).read(io.BytesIO(data), None))


@every_format
@settings(max_examples=60)
@given(held=holdings())
def test_what_is_written_is_read_back(extension, held):
    found = []
    for entry in entries_of(written(held, extension), extension):
        entry.transfer.hash = entry.transfer.hash or address(entry.transfer.draft.blob)
        found.append((entry.namespace, entry.transfer))
    assert sorted(found, key=repr) == sorted(held, key=repr)


def samples():
    old, new = foreign_blob(), event_blob("new", derived_from=[address(foreign_blob())])
    held = [
        ("a", Transfer(codec.Draft(old), superseded_by=address(new), system_valid_to=5)),
        ("default", Transfer(codec.Draft(new), supersedes=address(old))),
        ("a", Transfer(hash="ab" * 32, forgotten=True)),
    ]
    manifest = {address(old): {"vstatus": "verified"}}
    return [(extension, written(held, extension)) for extension in EXTENSIONS] + [
        (".mg", container([old, new], manifest, compression=compression)) for compression in (1, 2)
    ]


@pytest.mark.parametrize(("extension", "sample"), samples(), ids=[*EXTENSIONS, "zstd", "lz4"])
@settings(max_examples=300)
@given(chance=st.randoms(use_true_random=False), insert=st.binary(max_size=3))
def test_a_damaged_file_gives_only_clean_errors(extension, sample, chance, insert):
    # A container is sealed again, or its checksum would hide every later check.
    body = sample[:-32] if extension == ".mg" else sample
    at = chance.randrange(len(body))
    body = body[:at] + insert + body[at + chance.choice([0, 1, len(insert), len(body)]) :]
    with suppress(grainmesh.InvalidArgument):
        entries_of(sealed(body) if extension == ".mg" else body, extension)


KEYS = "grain_type type fields namespace vector hash blob_hex forgotten supersedes superseded_by"
odd_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just(2**70),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=300)
@given(
    line=st.sampled_from(
        [
            event_line("x"),
            {"blob_hex": foreign_blob().hex()},
            {"hash": "ab" * 32, "forgotten": True},
        ]
    ),
    key=st.sampled_from(
        [*KEYS.split(), "system_valid_to", "verification_status", "known_from", "retractions"]
    ),
    value=odd_json,
)
def test_any_value_under_any_key_gives_only_clean_errors(line, key, value):
    with suppress(grainmesh.InvalidArgument):
        entries_of(json_lines(line | {key: value}), ".jsonl")
