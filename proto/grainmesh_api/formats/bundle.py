"""Areev's `.mgb` bundle: a log of adds, supersessions and forgets."""

import os
import shutil
import struct
import tempfile
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import BinaryIO

import msgspec

from grainmesh_api import codec, limits
from grainmesh_api.calls import Transfer
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.formats.entries import Entry, Held, corrupt, located
from grainmesh_api.formats.note_writer import NoteWriter, note_writer
from grainmesh_api.formats.notes import NoteReader, Notes
from grainmesh_api.payload import Payload
from grainmesh_api.values import check_address

_PLAIN, _WITH_METADATA = b"MGB1", b"MGB2"
_RECORD = struct.Struct("<Bq32sI")  # operation, clock, address, length of the blob
_ADD, _SUPERSEDE, _FORGET = 1, 2, 3
_CLOCK_TICKS_A_MS = 1 << 16
_NOTES_KEY = "grainmesh:notes"


class _Metadata(msgspec.Struct):
    """Areev skips the keys that it does not know, but insists that every value is a string."""

    notes: str = msgspec.field(name=_NOTES_KEY, default="{}")


def read(file: BinaryIO, namespace: str | None) -> Iterator[Entry]:
    notes = NoteReader(_read_head(file), namespace)
    added, entries = "", list[Entry]()
    for place, operation, address, blob in _records(file):
        if operation == _FORGET or not blob:
            if not notes.tells_forget(address):
                yield Entry(place, namespace, Transfer(hash=address, forgotten=True))
            continue
        if operation == _ADD or address != added:  # a supersession repeats the blob just added
            added, entries = address, notes.grain(place, blob)
            yield from entries
        if operation == _SUPERSEDE:
            link = Transfer(hash=address, supersedes=_required_predecessor(place, blob))
            yield Entry(place, entries[0].namespace, link)
    yield from notes.rest()


def _read_head(file: BinaryIO) -> Notes:
    size_bytes = file.seek(0, os.SEEK_END)
    file.seek(0)
    magic = file.read(len(_PLAIN))
    if magic == _PLAIN:
        return {}
    if magic.startswith(b"MG\x01"):
        raise InvalidArgument("is a container, not a bundle; name it .mg", reason="ERR_FORMAT")
    if magic != _WITH_METADATA:
        raise InvalidArgument(f"starts with {magic!r}, not MGB1 or MGB2", reason="ERR_VERSION")
    length = int.from_bytes(_exactly(file, 4), "little")
    if length > size_bytes - file.tell():
        raise corrupt("is cut short within its metadata")
    try:
        metadata = msgspec.json.decode(file.read(length), type=_Metadata)
        return msgspec.json.decode(metadata.notes, type=Notes)
    except (ValueError, RecursionError) as error:
        raise corrupt(f"its metadata is corrupt ({error})") from None


def _records(file: BinaryIO) -> Iterator[tuple[str, int, str, bytes]]:
    for number in count(1):
        if not (first := file.read(1)):
            return
        place = f"record {number}"
        try:
            operation, _, address, length = _RECORD.unpack(first + _exactly(file, _RECORD.size - 1))
            if operation not in (_ADD, _SUPERSEDE, _FORGET):
                raise corrupt(f"has operation {operation}, and only 1, 2 and 3 are known")
            if length > limits.MAX_GRAIN_BYTES:
                raise limits.grain_too_large()
            blob = _exactly(file, length)
            if blob and codec.address_of(blob) != address.hex():
                cause = f"its blob does not match its address {address.hex()}, so it is damaged"
                raise InvalidArgument(cause, reason="ERR_INTEGRITY")
        except InvalidArgument as error:
            raise located(place, error) from None
        yield place, operation, address.hex(), blob


def _exactly(file: BinaryIO, size_bytes: int) -> bytes:
    data = file.read(size_bytes)
    if len(data) < size_bytes:
        raise corrupt("is cut short")
    return data


def _predecessor(payload: Payload) -> object:
    """Areev writes `derived_from` as one address; OMS has a list, led by the earlier version."""
    parents = payload.get(codec.DERIVED_FROM)
    return parents[0] if type(parents) is list and parents else parents


def _required_predecessor(place: str, blob: bytes) -> str:
    try:
        return check_address(_predecessor(codec.payload_of(blob)), "derived_from").hex()
    except InvalidArgument as error:
        raise located(f"{place}, a supersession", error) from None


def write(held: Iterable[Held], path: Path) -> None:
    clock = 0
    # The notes come first and are complete last, so the records wait in a file of their own.
    with (
        note_writer() as notes,
        tempfile.TemporaryFile(dir=path.parent) as records,
        path.open("wb") as file,
    ):
        for namespace, transfer in held:
            payload = notes.add(namespace, transfer)
            if transfer.draft and payload:
                blob, operations = transfer.draft.blob, _operations(transfer, payload)
                address = codec.address_of(blob)
                clock = max(clock, codec.created_ms(blob, payload) * _CLOCK_TICKS_A_MS)
            elif transfer.forgotten and transfer.hash:
                blob, operations, address = b"", [_FORGET], transfer.hash
            else:
                continue
            for operation in operations:
                clock += 1
                records.write(_RECORD.pack(operation, clock, bytes.fromhex(address), len(blob)))
                records.write(blob)
        if notes:
            _write_head(notes, file)
        else:
            file.write(_PLAIN)
        records.seek(0)
        shutil.copyfileobj(records, file)


def _write_head(notes: NoteWriter, file: BinaryIO) -> None:
    """The notes are JSON within a JSON string, so each member is encoded twice."""
    start = file.seek(len(_WITH_METADATA) + 4)
    file.write(b'{"%s":"{' % _NOTES_KEY.encode())
    for number, noted in enumerate(notes):
        member = msgspec.json.encode({noted.address: noted.notes})[1:-1]
        file.write((b"," if number else b"") + msgspec.json.encode(member.decode())[1:-1])
    file.write(b'}"}')
    length = file.tell() - start
    file.seek(0)
    file.write(_WITH_METADATA + length.to_bytes(4, "little"))
    file.seek(0, os.SEEK_END)


def _operations(transfer: Transfer, payload: Payload) -> list[int]:
    """A record tells a supersession only where its blob names both namespace and predecessor."""
    told = transfer.supersedes and transfer.supersedes == _predecessor(payload)
    return [_ADD, _SUPERSEDE] if told and codec.NAMESPACE in payload else [_ADD]
