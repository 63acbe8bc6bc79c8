"""This replica's note of which grains each log entry changed, kept until the views have them.

A view saves a bookmark with its data. After a crash it reads the grains touched since then from
RocksDB again, instead of all of them.
"""

from collections.abc import Iterator
from hashlib import blake2b

import msgspec

from grainmesh_node.storage import keys, records
from grainmesh_node.storage.database import Database, Snapshot


class Touched(msgspec.Struct, array_like=True, gc=False):
    namespace: str
    texts: list[int]  # seqs
    vectors: list[int]


class Bookmark(msgspec.Struct, array_like=True):
    replica: bytes
    version: bytes  # of what the view was built with
    index: int
    note: bytes = b""  # a restored RocksDB can reach the same index again by other entries


_decode = msgspec.msgpack.Decoder(tuple[int, list[Touched]]).decode


def note(time_ms: int, touches: list[Touched]) -> bytes:
    return records.encode((time_ms, touches))


def key_of(index: int) -> bytes:
    return keys.TOUCHED + index.to_bytes(8)


def number_at(source: Snapshot | Database, key: bytes) -> int:
    return int.from_bytes(source.get(key) or b"")


def _digest_of_note(source: Snapshot | Database, index: int) -> bytes:
    return blake2b(source.get(key_of(index)) or b"", digest_size=8).digest()


def bookmark(source: Snapshot | Database, version: bytes, index: int) -> bytes:
    replica = source.get(keys.REPLICA_ID) or b""
    return records.encode(Bookmark(replica, version, index, _digest_of_note(source, index)))


def resume_from(snapshot: Snapshot, saved: bytes | None, version: bytes) -> int | None:
    """The index that a view has reached, or None if it must be built again: because it is new,
    another store's, of another version, ahead of RocksDB, or behind what is still noted.
    """
    if saved is None:
        return None
    mark = msgspec.msgpack.decode(saved, type=Bookmark)
    if (mark.replica, mark.version) != (snapshot.get(keys.REPLICA_ID), version):
        return None
    if mark.note != _digest_of_note(snapshot, mark.index):
        return None
    first, last = number_at(snapshot, keys.TOUCHED_TRIMMED), number_at(snapshot, keys.APPLIED)
    return mark.index if first <= mark.index <= last else None


def since(snapshot: Snapshot, index: int) -> Iterator[Touched]:
    for _, value in snapshot.items(keys.TOUCHED, (index + 1).to_bytes(8)):
        yield from _decode(value)[1]


def trim(database: Database, index: int) -> None:
    """The note at `index` itself stays, for a bookmark to be checked against."""
    if index > number_at(database, keys.TOUCHED_TRIMMED):
        database.write({keys.TOUCHED_TRIMMED: index.to_bytes(8)})
        database.delete_range(keys.TOUCHED, key_of(index))
