"""This replica's note of which grains each log entry changed, kept until the views have them.

A view saves a bookmark with its data. After a crash it reads the grains touched since then from
RocksDB again, instead of all of them.
"""

from collections.abc import Iterator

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


_decode = msgspec.msgpack.Decoder(list[Touched]).decode


def key_of(index: int) -> bytes:
    return keys.TOUCHED + index.to_bytes(8)


def number_at(source: Snapshot | Database, key: bytes) -> int:
    return int.from_bytes(source.get(key) or b"")


def bookmark(source: Snapshot | Database, version: bytes, index: int) -> bytes:
    return records.encode(Bookmark(source.get(keys.REPLICA_ID) or b"", version, index))


def resume_from(snapshot: Snapshot, saved: bytes | None, version: bytes) -> int | None:
    """The index that a view has reached, or None if it must be built again: because it is new,
    another store's, of another version, ahead of RocksDB, or behind what is still noted.
    """
    if saved is None:
        return None
    mark = msgspec.msgpack.decode(saved, type=Bookmark)
    if (mark.replica, mark.version) != (snapshot.get(keys.REPLICA_ID), version):
        return None
    first, last = number_at(snapshot, keys.TOUCHED_TRIMMED), number_at(snapshot, keys.APPLIED)
    return mark.index if first <= mark.index <= last else None


def since(snapshot: Snapshot, index: int) -> Iterator[Touched]:
    for _, value in snapshot.items(keys.TOUCHED, (index + 1).to_bytes(8)):
        yield from _decode(value)


def trim(database: Database, index: int) -> None:
    if index > number_at(database, keys.TOUCHED_TRIMMED):
        database.write({keys.TOUCHED_TRIMMED: index.to_bytes(8)})
        database.delete_range(keys.TOUCHED, key_of(index + 1))
