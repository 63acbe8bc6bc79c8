import struct
import tracemalloc
from compression import zstd

import msgspec
import pytest

from grainmesh import InvalidArgument
from grainmesh.files import export_file, import_file
from grainmesh_api.calls import Transfer
from grainmesh_api.formats import container as container_format
from tests.support.files import address, container, event_blob, foreign_blob, sealed
from tests.support.grains import hashes

OLD, NEW = event_blob("old"), event_blob("new", created_at=2000)
MANIFEST = {address(OLD): {"sb": address(NEW), "svt": 5, "vstatus": "contested", "ac": 42}}


@pytest.mark.parametrize("compression", [0, 1, 2], ids=["plain", "zstd", "lz4"])
def test_grains_and_manifest_are_read(load, embedded, compression):
    assert load(".mg", container([OLD, NEW], MANIFEST, compression=compression)).added == 2
    old, new = embedded.history(address(NEW))
    assert (old.blob, new.blob) == (OLD, NEW)
    assert (old.system_valid_to, old.verification_status) == (5, "contested")


@pytest.mark.parametrize("compression", [0, 1, 2])
@pytest.mark.parametrize("manifest", [None, {}])
@pytest.mark.parametrize("count", [0, 300])
def test_the_manifest_and_the_grains_are_optional(load, compression, manifest, count):
    blobs = [event_blob(f"grain {number}") for number in range(count)]
    assert load(".mg", container(blobs, manifest, compression=compression)).added == count


def test_what_is_written_follows_the_specification(load, embedded, tmp_path):
    load(".mg", container([OLD, NEW], MANIFEST))
    export_file(embedded, tmp_path / "out.mg")
    portable = {address(OLD): {"sb": address(NEW), "svt": 5, "vstatus": "contested"}}
    assert (tmp_path / "out.mg").read_bytes() == container([OLD, NEW], portable, flags=0b11)


def test_grains_out_of_time_order_are_not_flagged_as_sorted(load, embedded, tmp_path):
    load(".mg", container([NEW, OLD]))
    export_file(embedded, tmp_path / "out.mg")
    assert (tmp_path / "out.mg").read_bytes() == container([NEW, OLD], flags=0b10)


def test_the_manifest_reaches_grains_that_are_not_in_the_file(load, embedded):
    held = embedded.put_blob(event_blob("held", "team"))
    manifest = {
        held: {"sb": address(NEW), "vstatus": "verified"},
        "cd" * 32: {"vstatus": "verified"},
    }
    load(".mg", container([], manifest))
    grain = embedded.get(held, namespace="team")
    assert (grain.superseded_by, grain.verification_status) == (address(NEW), "verified")
    assert [namespace.name for namespace in embedded.namespaces()] == ["team"]


def test_the_status_of_an_absent_grain_is_written_too(tmp_path):
    absent = Transfer(hash=address(OLD), superseded_by=address(NEW), system_valid_to=5)
    container_format.write([("default", absent)], tmp_path / "out.mg")
    manifest = msgspec.msgpack.decode((tmp_path / "out.mg").read_bytes()[16:-32])
    assert manifest == {address(OLD): {"sb": address(NEW), "svt": 5}}


def test_a_bare_blob_is_a_file_too(load, embedded):
    load(".mg", OLD)
    assert hashes(embedded.scan()) == [address(OLD)]


def test_a_blob_keeps_to_its_own_namespace(load, refusal, embedded):
    data = container([foreign_blob(), event_blob("mine", "a")])
    assert "grain 2: namespace: the grain names the namespace 'a'" in refusal(
        ".mg", data, namespace="b"
    )
    assert load(".mg", data).namespaces == ["a", "default"]
    assert load(".mg", data, namespace="a").added == 1
    assert embedded.count(namespace="a") == 2


GOOD = container([OLD, NEW], MANIFEST)
FAULTS = {
    "checksum": (GOOD[:30] + b"?" + GOOD[31:], "checksum"),
    "checksum before version": (GOOD[:2] + b"\x02" + GOOD[3:], "checksum"),
    "truncated": (GOOD[:-7], "cut short"),
    "stub": (GOOD[:20], "cut short"),
    "empty": (b"", "smallest blob"),
    "version": (container([OLD], version=2), "version 2"),
    "field map": (container([OLD], flags=0x08), "field map"),
    "reserved flag": (container([OLD], flags=0x40), "reserved"),
    "codec": (container([OLD], compression=3), "compression 3"),
    "count": (sealed(GOOD[:4] + struct.pack(">I", 2**32 - 1) + GOOD[8:-32]), "too short"),
    "first offset": (container([OLD], offsets=[3]), "bad offsets"),
    "backward offset": (container([OLD, NEW], offsets=[24, 20]), "bad offsets"),
    "offset past the end": (container([OLD, NEW], {}, offsets=[24, 9999]), "bad offsets"),
    "grain": (container([OLD, NEW[:-1]]), "grain 2: blob: is corrupt"),
    "missing manifest": (container([OLD], flags=0x10), "manifest"),
    "manifest kind": (container([OLD], [1]), "manifest is corrupt"),
    "manifest status": (container([OLD], {address(OLD): {"vstatus": "x"}}), "verification_status"),
    "manifest address": (container([OLD], {"abc": {"vstatus": "verified"}}), "64 hex digits"),
    "frame": (container([OLD], compression=1, region=b"not zstd at all"), "region is corrupt"),
    "short frame": (container([OLD], compression=1, region=zstd.compress(OLD)[:-3]), "short"),
    "after frame": (
        container([OLD], compression=1, region=zstd.compress(OLD) + b"x"),
        "after",
    ),
    "bundle": (b"MGB1", "name it .mgb"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_container_is_refused(refusal, fault):
    data, cause = FAULTS[fault]
    assert cause in refusal(".mg", data)


@pytest.mark.parametrize("compression", [1, 2])
@pytest.mark.parametrize("claimed_grains", [1, 128])
def test_a_decompression_bomb_is_refused_in_little_memory(refusal, compression, claimed_grains):
    offsets = [number << 20 for number in range(claimed_grains)]
    bomb = container([bytes(128 << 20)], compression=compression, offsets=offsets)
    tracemalloc.start()
    try:
        message = refusal(".mg", bomb)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert ("expands to more" if claimed_grains == 1 else "grain 1") in message
    assert peak_bytes < 48 << 20


def test_a_file_over_4_gib_is_refused(embedded, tmp_path):
    with (tmp_path / "huge.mg").open("wb") as sparse:
        sparse.write(GOOD)
        sparse.truncate(2**32 + 1)
    with pytest.raises(InvalidArgument, match="4 GiB"):
        import_file(embedded, tmp_path / "huge.mg")


def test_an_export_past_the_limit_leaves_the_earlier_file(load, embedded, tmp_path, monkeypatch):
    load(".mg", GOOD)
    monkeypatch.setattr(container_format, "MAX_FILE_BYTES", 100)
    before = set(tmp_path.iterdir())
    with pytest.raises(InvalidArgument, match=r"use \.mgb or \.jsonl"):
        export_file(embedded, tmp_path / "given.mg")
    assert (tmp_path / "given.mg").read_bytes() == GOOD
    assert set(tmp_path.iterdir()) == before
