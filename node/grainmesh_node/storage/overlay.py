"""A snapshot with writes laid over it that RocksDB does not have yet."""

from bisect import bisect_left
from collections.abc import Iterator
from heapq import merge
from itertools import islice, takewhile

from grainmesh_node.storage.database import Snapshot, Writes


class Overlay(Snapshot):
    __slots__ = ("_added", "_pending", "_stored")

    def __init__(self, stored: Snapshot, pending: Writes) -> None:
        self.cache, self.edition, self.now_ms = stored.cache, -1, stored.now_ms
        self._stored = stored
        self._pending = pending
        self._added = sorted(item for item in pending.items() if item[1] is not None)

    def get(self, key: bytes) -> bytes | None:
        return self._pending[key] if key in self._pending else self._stored.get(key)

    def suffixes(self, prefix: bytes, start: bytes, limit: int) -> list[bytes]:
        return [suffix for suffix, _ in islice(self.items(prefix, start), limit)]

    def items(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        pending, added = self._pending, self._added
        stored = (
            row for row in self._stored.items(prefix, start) if prefix + row[0] not in pending
        )
        later = (added[at] for at in range(bisect_left(added, (prefix + start,)), len(added)))
        within = takewhile(lambda row: row[0].startswith(prefix), later)
        return merge(stored, ((key[len(prefix) :], value or b"") for key, value in within))
