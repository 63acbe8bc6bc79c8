"""Keeps etcd small: the log holds what a majority still lacks, and a window behind that."""

from bisect import bisect_right
from contextlib import suppress
from operator import itemgetter

from grainmesh_api.limits import MIB
from grainmesh_consensus.etcd.client import Etcd, Trimmed
from grainmesh_consensus.etcd.entries import Entry, Position

DEFAULT_WINDOW_BYTES = 32 * MIB
CROWDED_BYTES = 96 * MIB  # the window is given up
FULL_BYTES = 160 * MIB  # appends are refused

_OVERHEAD_BYTES = 1024  # of an entry in etcd's pages and index
_NUDGE_KEY = b"nudge"


class Trimmer:
    def __init__(self, etcd: Etcd, window_bytes: int) -> None:
        self._etcd = etcd
        self._window_bytes = window_bytes
        self._seen: list[tuple[int, int, int]] = []  # index, revision, bytes so far
        self._total_bytes = 0

    def note(self, entry: Entry) -> None:
        self._total_bytes += len(entry.value) + _OVERHEAD_BYTES
        self._seen.append((*entry.position, self._total_bytes))

    def trim(self, safe: Position, used_bytes: int) -> None:
        """`safe` is what a majority of the replicas has made durable."""
        seen = self._seen
        end = bisect_right(seen, safe.index, key=itemgetter(0))
        if used_bytes > CROWDED_BYTES:
            revision = safe.revision
            # etcd counts pages as free only after a later write, and a full log takes no appends.
            self._etcd.put(_NUDGE_KEY, b"")
        else:
            floor_bytes = seen[end - 1][2] - self._window_bytes if end else 0
            end = bisect_right(seen, floor_bytes, key=itemgetter(2))
            # Each compaction walks etcd's keys, so wait until it has something to remove.
            if not end or seen[end - 1][2] - seen[0][2] < self._window_bytes // 4:
                return
            revision = seen[end - 1][1]
        with suppress(Trimmed):  # by another replica
            self._etcd.compact(revision)
        del seen[:end]
