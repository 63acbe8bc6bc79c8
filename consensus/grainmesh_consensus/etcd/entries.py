"""The bytes of log entries. A batch of commands is compressed, and cut into parts if large."""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import lz4.block
import msgspec

from grainmesh_consensus.log import Refused

FORMAT = 1
BATCH_ID_BYTES = 12

# etcd keeps its last 5,000 entries in memory, whatever their size.
MAX_ENTRY_BYTES = 40 * 1024
# A proposer that died between two parts leaves the rest staged until this many entries later.
ABANDON_AFTER_ENTRIES = 20_000

_HEADER = struct.Struct(f">B{BATCH_ID_BYTES}sHH")  # format, batch id, part, parts
_STAGED = b"part/"
_decode = msgspec.msgpack.Decoder(list[bytes]).decode

Notes = dict[bytes, bytes | None]


class Position(NamedTuple):
    index: int  # type: ignore[assignment]  # counts the log's entries, without gaps
    revision: int  # etcd's, which also counts changes to other keys


class Entry(NamedTuple):
    position: Position
    value: bytes


def cut(batch_id: bytes, commands: Sequence[bytes]) -> list[bytes]:
    body = lz4.block.compress(msgspec.msgpack.encode(commands))
    step = MAX_ENTRY_BYTES - _HEADER.size
    starts = range(0, len(body), step)
    return [
        _HEADER.pack(FORMAT, batch_id, number, len(starts)) + body[start : start + step]
        for number, start in enumerate(starts)
    ]


def clearing(batch_id: bytes) -> bytes:
    """An entry of no parts, which drops all that are staged."""
    return _HEADER.pack(FORMAT, batch_id, 0, 0)


class Assembler:
    """Joins parts, which may come repeated, out of order and among other batches' parts.

    Staged parts are notes of the state machine, so they are there after a restart and in a
    checkpoint, and every replica completes a batch at the same entry.
    """

    def __init__(self, notes: Mapping[bytes, bytes]) -> None:
        self._staged: dict[bytes, dict[bytes, bytes]] = {}  # by batch: note key -> index + data
        self.clearings = 0
        for key, value in notes.items():
            if key.startswith(_STAGED):
                self._staged.setdefault(key[len(_STAGED) : -2], {})[key] = value

    def take(self, index: int, value: bytes) -> tuple[bytes | None, list[bytes], Notes]:
        """The id and commands of the batch that this entry completes, and the notes to change."""
        if value[0] != FORMAT:
            cause = (
                f"log entry {index} has format {value[0]}, and this release reads format {FORMAT}"
            )
            raise Refused(f"{cause}; upgrade this node")
        _, batch_id, number, count = _HEADER.unpack_from(value)
        if count == 0:
            dropped, self._staged = self._staged, {}
            self.clearings += 1
            return batch_id, [], {key: None for parts in dropped.values() for key in parts}
        body = value[_HEADER.size :]
        notes = self._abandon(index) if self._staged else {}
        if count > 1:
            parts = self._staged.setdefault(batch_id, {})
            key = _STAGED + batch_id + number.to_bytes(2)
            notes[key] = parts[key] = index.to_bytes(8) + body
            if len(parts) < count:
                return None, [], notes
            del self._staged[batch_id]
            notes.update(dict.fromkeys(parts))
            body = b"".join(parts[key][8:] for key in sorted(parts))
        return batch_id, _decode(lz4.block.decompress(body)), notes

    def _abandon(self, index: int) -> Notes:
        notes: Notes = {}
        if index % 1000 == 0:
            for batch_id, parts in list(self._staged.items()):
                latest = max(int.from_bytes(part[:8]) for part in parts.values())
                if index - latest > ABANDON_AFTER_ENTRIES:
                    notes.update(dict.fromkeys(self._staged.pop(batch_id)))
        return notes
