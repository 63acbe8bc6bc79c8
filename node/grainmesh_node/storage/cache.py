"""Decoded values, each kept until the RocksDB key that it was made from is written again."""

import threading
from collections.abc import Mapping
from typing import Any

from grainmesh_api.limits import MIB

_MAX_BYTES = 64 * MIB


class Cache:
    """An edition is a count of writes. A value that was read at one edition and is still here is
    right for every snapshot from that edition on.
    """

    def __init__(self) -> None:
        self.edition = 0
        self.entries: dict[bytes, tuple[int, Any]] = {}  # edition, value
        self._room_bytes = _MAX_BYTES
        self._lock = threading.Lock()

    def keep(self, edition: int, key: bytes, value: Any, size_bytes: int) -> bool:
        with self._lock:
            if edition != self.edition:
                return False  # the key may have been written since
            self._room_bytes -= size_bytes
            # Reading a value again takes microseconds, less than ranking values by use would.
            if self._room_bytes < 0:
                self.entries.clear()
                self._room_bytes = _MAX_BYTES - size_bytes
            self.entries[key] = edition, value
            return True

    def outdate(self, writes: Mapping[bytes, object]) -> None:
        with self._lock:
            self.edition += 1
            for key in self.entries.keys() & writes.keys():
                del self.entries[key]
