"""Keeps the log's new entries on disk while a replica fetches and opens a checkpoint.

That can take longer than the log keeps an entry, and the replica would then be behind again.
"""

import os
import struct
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from grainmesh_api.errors import Error
from grainmesh_consensus.etcd.entries import Entry, Position
from grainmesh_consensus.etcd.reader import Reader

_FRAME = struct.Struct(">QQI")  # index, revision, length


class Spool:
    def __init__(self, reader: Reader, folder: Path) -> None:
        self.start = reader.head()
        self._reader = reader
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._size_bytes = 0
        self._writer = threading.Thread(target=self._fill, name="grainmesh-spool", daemon=True)
        self._writer.start()

    def _fill(self) -> None:
        # If the spool ends early, the replica reads on from etcd or finds that it is behind.
        with suppress(Error, OSError):
            for position, value in self._reader.follow(self.start):
                frame = _FRAME.pack(*position, len(value)) + value
                if self._file.write(frame) < len(frame):
                    return
                self._size_bytes += len(frame)

    def drain(self, after: Position) -> Iterator[Entry]:
        """The entries past a position that is not before `start`, until none are waiting."""
        offset = 0
        while offset < self._size_bytes:
            index, revision, size = _FRAME.unpack(
                os.pread(self._file.fileno(), _FRAME.size, offset)
            )
            offset += _FRAME.size + size
            if index > after.index:
                value = os.pread(self._file.fileno(), size, offset - size)
                yield Entry(Position(index, revision), value)

    def close(self) -> None:
        self._reader.stop()
        self._writer.join()
        self._file.close()
