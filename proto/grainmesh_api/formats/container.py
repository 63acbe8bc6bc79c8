"""The `.mg` container of OMS §11: header, offsets, grains, manifest and checksum."""

import os
import struct
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from functools import partial
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import IO, BinaryIO

import msgspec
import numpy as np
import numpy.typing as npt

from grainmesh_api import codec, limits
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.formats import regions
from grainmesh_api.formats.entries import Entry, Held, corrupt
from grainmesh_api.formats.note_writer import NoteWriter, note_writer
from grainmesh_api.formats.notes import Note, NoteReader, Notes

MAX_FILE_BYTES = 2**32  # its offsets have 32 bits

_HEADER = struct.Struct(">2sBBIBB6x")  # magic, version, flags, count, field map, compression
_MAGIC, _VERSION, _FIELD_MAP_VERSION = b"MG", 1, 1
_SORTED, _DEDUPLICATED, _COMPRESSED, _FIELD_MAP, _MANIFEST = (1 << bit for bit in range(5))
_OFFSET = np.dtype(">u4")
_FOOTER_BYTES = 32
_SMALLEST_GRAIN_BYTES = codec.HEADER.size + 1

Offsets = npt.NDArray[np.int64]


class _Status(Note, omit_defaults=True):
    """An entry of the manifest. What OMS has no key for lies under a key of our own."""

    grainmesh: list[Note] | None = None


def read(file: BinaryIO, namespace: str | None) -> Iterator[Entry]:
    start = file.read(limits.MAX_GRAIN_BYTES + 1)
    if not start.startswith(_MAGIC):
        yield from NoteReader({}, namespace).grain('read as one blob, since "MG" is missing', start)
        return
    if start.startswith(b"MGB"):
        raise InvalidArgument("is a bundle, not a container; name it .mgb", reason="ERR_FORMAT")
    end = _verify(file)
    flags, count, compression = _header(start)
    region_start = _HEADER.size + count * _OFFSET.itemsize
    if region_start > end:
        raise corrupt(f"is too short for the offsets of its {count:,} grains")
    file.seek(_HEADER.size)
    offsets = np.frombuffer(file.read(region_start - _HEADER.size), _OFFSET).astype(np.int64)

    if flags & _COMPRESSED:
        inflate = partial(
            regions.inflate,
            file,
            compression,
            end,
            int(offsets.max(initial=0)) + limits.MAX_GRAIN_BYTES,
        )
        sizes = _sizes(offsets, 0, sum(map(len, inflate())))
        manifest_start = file.tell()
        blobs = regions.split(inflate(), map(int, sizes))
    else:
        manifest_start = end
        if flags & _MANIFEST:
            manifest_start = _grain_end(file, int(offsets[-1]), end) if count else region_start
        blobs = map(file.read, map(int, _sizes(offsets, region_start, manifest_start)))
    if not flags & _MANIFEST and manifest_start < end:
        raise corrupt("has bytes after its grains, though its header announces no manifest")
    file.seek(manifest_start)
    manifest = _read_manifest(file.read(end - manifest_start)) if flags & _MANIFEST else {}

    notes = NoteReader(manifest, namespace)
    file.seek(region_start)
    for number, blob in enumerate(blobs, 1):
        yield from notes.grain(f"grain {number}", blob)
    yield from notes.rest()


def _verify(file: BinaryIO) -> int:
    """Checks the footer, and returns where it starts."""
    end = file.seek(0, os.SEEK_END) - _FOOTER_BYTES
    if end < _HEADER.size:
        cause = "is cut short: the smallest container has 48 bytes"
        raise InvalidArgument(cause, reason="ERR_TOO_SHORT")
    if end + _FOOTER_BYTES > MAX_FILE_BYTES:
        raise limits.exceeded("is larger than 4 GiB, which a container's offsets cannot span")
    file.seek(0)
    digest = sha256()
    for position in range(0, end, limits.MIB):
        digest.update(file.read(min(limits.MIB, end - position)))
    if file.read() != digest.digest():
        cause = "does not match its checksum, so it is damaged or cut short"
        raise InvalidArgument(cause, reason="ERR_INTEGRITY")
    return end


def _header(start: bytes) -> tuple[int, int, int]:
    _, version, flags, count, _, compression = _HEADER.unpack_from(start)
    if version != _VERSION:
        cause = f"has container version {version}, and only version 1 is known"
        raise InvalidArgument(cause, reason="ERR_VERSION")
    if flags & _FIELD_MAP:
        cause = "includes a field map, whose layout OMS does not define; export it without one"
        raise InvalidArgument(cause, reason="ERR_UNSUPPORTED")
    if flags >= _MANIFEST << 1:
        raise InvalidArgument(f"sets reserved flags ({flags:#04x})", reason="ERR_UNSUPPORTED")
    return flags, count, compression


def _sizes(offsets: Offsets, start: int, end: int) -> Offsets:
    """The size of each grain in a region that they must fill."""
    bounds = np.append(offsets, end)
    if bounds[0] != start:
        raise corrupt(f"has bad offsets: its grains start at {start}, not at {bounds[0]}")
    sizes = np.diff(bounds)
    for index in np.flatnonzero((sizes < _SMALLEST_GRAIN_BYTES) | (sizes > limits.MAX_GRAIN_BYTES)):
        raise corrupt(
            f"has bad offsets: they give grain {index + 1} a size of {sizes[index]:,} bytes, "
            "and a grain has 10 bytes to 1 MiB"
        )
    return sizes


def _grain_end(file: BinaryIO, offset: int, end: int) -> int:
    """Where the last grain stops and the manifest starts, which only parsing can tell."""
    payload_start = offset + codec.HEADER.size
    if payload_start >= end:
        raise corrupt("has bad offsets: its last grain starts past its end")
    file.seek(payload_start)
    pair = b"\x92" + file.read(end - payload_start)  # as an array of two, the decoder splits them
    try:
        payload, _ = msgspec.msgpack.decode(pair, type=tuple[msgspec.Raw, msgspec.Raw])
    except (ValueError, RecursionError) as error:
        cause = f"its last grain and its manifest are not two MessagePack values ({error})"
        raise corrupt(cause) from None
    return payload_start + len(payload)


def _read_manifest(packed: bytes) -> Notes:
    try:
        manifest = msgspec.msgpack.decode(packed, type=dict[str, _Status])
    except (ValueError, RecursionError) as error:
        raise corrupt(f"its manifest is corrupt ({error})") from None
    return {address: status.grainmesh or [status] for address, status in manifest.items()}


def write(held: Iterable[Held], path: Path) -> None:
    starts = array("I")
    flags, latest_ms = _SORTED | _DEDUPLICATED, 0
    # The offsets come first and depend on the count, so the grains wait in a file of their own.
    with (
        note_writer() as notes,
        tempfile.TemporaryFile(dir=path.parent) as grains,
        path.open("wb") as file,
    ):
        for namespace, transfer in held:
            payload = notes.add(namespace, transfer)
            if transfer.draft is None or payload is None:
                continue
            starts.append(grains.tell())
            grains.write(transfer.draft.blob)
            _check_size(grains.tell())
            created_ms = codec.created_ms(transfer.draft.blob, payload)
            if created_ms < latest_ms:
                flags &= ~_SORTED
            latest_ms = created_ms
        if notes:
            flags |= _MANIFEST
            _write_manifest(notes, grains)
        region_start = _HEADER.size + len(starts) * _OFFSET.itemsize
        _check_size(region_start + grains.tell())

        header = _HEADER.pack(_MAGIC, _VERSION, flags, len(starts), _FIELD_MAP_VERSION, 0)
        offsets = (np.asarray(starts) + region_start).astype(_OFFSET).tobytes()
        grains.seek(0)
        digest = sha256()
        for part in chain([header, offsets], iter(partial(grains.read, limits.MIB), b"")):
            digest.update(part)
            file.write(part)
        file.write(digest.digest())


def _check_size(size_bytes: int) -> None:
    if size_bytes + _FOOTER_BYTES > MAX_FILE_BYTES:
        cause = "a container holds at most 4 GiB; export one namespace, or use .mgb or .jsonl"
        raise limits.exceeded(cause)


def _write_manifest(written: NoteWriter, file: IO[bytes]) -> None:
    encode = msgspec.msgpack.Encoder(order="sorted").encode
    file.write(_map_header(len(written)))
    for address, notes, nameless in written:
        first = notes[0]
        has_past = first.known_from is not None or first.retractions or first.use
        beyond_oms = nameless or len(notes) > 1 or first.forgotten or has_past
        status = _Status(
            sb=first.sb,
            svt=first.svt,
            vstatus=first.vstatus,
            grainmesh=notes if beyond_oms else None,
        )
        file.write(encode(address) + encode(status))


def _map_header(size: int) -> bytes:
    """MessagePack's shortest."""
    if size < 16:
        return bytes([0x80 | size])
    return b"\xde" + size.to_bytes(2) if size < 2**16 else b"\xdf" + size.to_bytes(4)
