"""How much room a folder's disk has, and which work must wait for more.

Below the reserve, nothing is written that makes the store grow. The reserve is then spent on
compaction, the indexes, etcd, erasures and purges. Below the floor, those that can wait do too.
"""

import errno
import logging
import math
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from shutil import disk_usage
from typing import NamedTuple

from grainmesh_api.errors import Overloaded
from grainmesh_api.limits import MIB

logger = logging.getLogger(__name__)

DISK_FULL = "ERR_DISK_FULL"

_BASE_BYTES = 256 * MIB  # three memtables, and a segment of etcd's log with its database
_MAX_REWRITE_BYTES = 2048 * MIB  # no compaction takes on more at once
_FLOOR_BYTES = 32 * MIB
_GROWTH = 4  # bytes on disk for each byte of a write: its log, its table and the indexes
_FRESH_FOR_S = 0.01
_PLENTY_BYTES = 2048 * MIB


class Reading(NamedTuple):
    free_bytes: int
    floor_bytes: int
    rewrite_bytes: int  # what a compaction may write before it deletes anything
    reserve_bytes: int


def measure(path: Path, table_bytes: int = 0) -> Reading:
    """A share of the disk would be far too much of a large one, so it only bounds a small one's."""
    total, _, free = disk_usage(path)
    rewrite = min(table_bytes, _MAX_REWRITE_BYTES)
    reserve = min(_BASE_BYTES, total // 4) + rewrite
    return Reading(free, min(_FLOOR_BYTES, total // 16), rewrite, reserve)


def is_no_space(error: Exception) -> bool:
    """RocksDB and tantivy pass the system's error on only as words."""
    return os.strerror(errno.ENOSPC) in str(error)


def _shortage(disk: str, free_bytes: int, needed_bytes: int) -> str:
    if free_bytes >= needed_bytes:
        return ""
    free, needed = free_bytes // MIB, math.ceil(needed_bytes / MIB)
    return f"{disk} is nearly full: it has {free:,} MiB free and needs {needed:,}"


def _refuse(shortage: str, consequence: str) -> None:
    if shortage:
        raise Overloaded(f"{shortage}; until it has room, {consequence}", reason=DISK_FULL)


def check_spare(path: Path, consequence: str) -> None:
    """For a copy that is being written, which must leave room for a store or etcd beside it."""
    reading = measure(path)
    _refuse(_shortage("the disk", reading.free_bytes, 2 * reading.floor_bytes), consequence)


class Room:
    def __init__(self, path: Path, table_bytes: Callable[[], int]) -> None:
        self._path = path
        self._table_bytes = table_bytes
        self._lock = threading.Lock()
        self._reading, self._stale_at = measure(path, table_bytes()), 0.0
        self._promised_bytes = 0  # to writes that are on their way
        self._was_short = False
        self.disk = "the disk"
        self.elsewhere = ""
        """Another replica's shortage. It applies the same writes, so they stop here too."""

    @property
    def reading(self) -> Reading:
        if (now := time.monotonic()) >= self._stale_at:
            self._reading = reading = measure(self._path, self._table_bytes())
            # Measuring gives up the GIL, so it is done less often while there is plenty.
            has_plenty = reading.free_bytes > reading.reserve_bytes + _PLENTY_BYTES
            self._stale_at = now + _FRESH_FOR_S * (20 if has_plenty else 1)
            shortage = _shortage(self.disk, reading.free_bytes, reading.reserve_bytes)
            if bool(shortage) != self._was_short:
                self._was_short = bool(shortage)
                logger.warning("%s", shortage or f"{self.disk} has room again")
        return self._reading

    @property
    def shortage(self) -> str:
        """What this disk lacks for the store to grow, if anything."""
        reading = self.reading
        return _shortage(self.disk, reading.free_bytes, reading.reserve_bytes)

    @property
    def is_spent(self) -> bool:
        reading = self.reading
        return reading.free_bytes < reading.floor_bytes

    def check_growth(self, size_bytes: int = 0) -> None:
        reading = self.reading
        needed_bytes = reading.reserve_bytes + _GROWTH * (self._promised_bytes + size_bytes)
        if reading.free_bytes < needed_bytes or self.elsewhere:
            shortage = _shortage(self.disk, reading.free_bytes, needed_bytes) or self.elsewhere
            _refuse(
                shortage, "only reads go on" if self.is_spent else "only reads and erasures go on"
            )

    def check_floor(self) -> None:
        reading = self.reading
        _refuse(_shortage(self.disk, reading.free_bytes, reading.floor_bytes), "only reads go on")

    def check_rewrite(self) -> None:
        reading = self.reading
        needed_bytes = reading.floor_bytes + reading.rewrite_bytes
        _refuse(_shortage(self.disk, reading.free_bytes, needed_bytes), "no file can be rewritten")

    def promise(self, size_bytes: int) -> None:
        """Counts a write that is on its way or, if negative, one that has arrived."""
        with self._lock:
            self._promised_bytes += size_bytes
