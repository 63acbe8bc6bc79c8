"""Decoded values, each kept until the RocksDB key that it was made from is written again."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from grainmesh_api.limits import MIB

MAX_BYTES = 64 * MIB


class Cache:
    """An edition is a count of writes. A value that was read at one edition and is still here is
    right for every snapshot from that edition on.
    """

    def __init__(self) -> None:
        self.edition = 0
        self.entries: OrderedDict[bytes, tuple[int, Any, int]] = OrderedDict()
        """The edition, value and size in bytes, oldest first."""
        self.room_bytes = MAX_BYTES
        self._lock = threading.Lock()

    def keep(self, edition: int, key: bytes, value: Any, size_bytes: int) -> bool:
        """A value that has grown is kept again, with its whole size."""
        with self._lock:
            if edition != self.edition:
                return False  # the key may have been written since
            entries = self.entries
            if old := entries.get(key):
                self.room_bytes += old[2]
            entries[key] = edition, value, size_bytes
            self.room_bytes -= size_bytes
            # Reading a value again takes microseconds, less than ranking values by use would.
            while self.room_bytes < 0:
                self.room_bytes += entries.popitem(last=False)[1][2]
            return True

    def outdate(self, writes: Mapping[bytes, object]) -> None:
        with self._lock:
            self.edition += 1
            for key in self.entries.keys() & writes.keys():
                self.room_bytes += self.entries.pop(key)[2]

    def clear(self) -> None:
        with self._lock:
            self.edition += 1
            self.entries.clear()
            self.room_bytes = MAX_BYTES
