"""Takes a backup: asks for the slots that it lacks until it has each one once.

A cell sends a slot only from a snapshot, taken after a read barrier, in which it owns the slot. So
whichever cell and replica a slot comes from, it has every write acknowledged before the backup.
"""

import hashlib
import itertools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path

from grainmesh_api.errors import PASSING, Error, InvalidArgument, Unavailable
from grainmesh_api.slots import SLOTS
from grainmesh_api.status import OF_ONE_COPY
from grainmesh_api.v1.backup_pb2 import BackupOrigin, ReadBackupRequest
from grainmesh_node.storage import records, room
from grainmesh_router import whole_files
from grainmesh_router.backup import archive, places
from grainmesh_router.backup.archive import Kind, Manifest, Part, Summary
from grainmesh_router.backup.sources import Source

_CELLS_AT_ONCE = 4
_FIRST_CONTACT_S = 5.0  # a store that has never answered is more likely stopped than electing
_PATIENCE_S = 60.0
_PAUSE_S = 0.1
_SPARE_COPIES = 7


Progress = Callable[[int, int], object]
"""Gets the slots that are done, and their total."""


def take(
    source: Source,
    path: Path,
    kind: Kind = "backup",
    progress: Progress = lambda *_: None,
    after: Summary | None = None,
) -> Summary:
    """`after` is the backup before it in a series."""
    with places.claimed(path):
        taker = _Taker(source, path, kind, progress)
        summary = archive.summary(path, manifest := taker.run())
        # A namespace never vanishes, so this is a new store that may be waiting for that backup.
        if after and after.namespaces and not summary.namespaces:
            cause = f"the store is empty, and its backups would push out {after.path}"
            raise InvalidArgument(
                f"{cause}; restore that, or name another folder", reason="ERR_EMPTY"
            )
        archive.seal(path, manifest, taker.checksums)
    return summary


def take_dated(
    source: Source, root: Path, kind: Kind, keep: int, progress: Progress = lambda *_: None
) -> tuple[Summary, list[Path]]:
    """The new backup, and the old ones that were deleted once it was whole."""
    path = places.next_in_series(root, kind)
    summary = take(source, path, kind, progress, archive.glance(places.find(root, kind)))
    return summary, places.prune(path, kind, keep)


class _Taker:
    def __init__(self, source: Source, path: Path, kind: Kind, progress: Progress) -> None:
        self._source = source
        self._path = path
        self._kind: Kind = kind
        self._progress = progress
        self._numbers = itertools.count()
        self._origins: list[BackupOrigin] = []
        self._parts: list[Part] = []
        self._finished: set[int] = set()
        self._stopped = threading.Event()
        self.checksums: dict[str, str] = {}

    def run(self) -> Manifest:
        self._fetch([])
        shares: dict[int, list[int]] = {}
        for slot, cell in enumerate(self._origins[0].catalog.owners or [0] * SLOTS):
            shares.setdefault(cell, []).append(slot)
        with ThreadPoolExecutor(_CELLS_AT_ONCE, "grainmesh-backup") as threads:
            try:
                for done in as_completed([threads.submit(self._fetch, s) for s in shares.values()]):
                    done.result()
            finally:
                self._stopped.set()
        return self._manifest()

    def _fetch(self, slots: list[int]) -> None:
        give_up_at, spare_copies, began = None, _SPARE_COPIES, time.monotonic()
        while not self._stopped.is_set():
            failure = None
            try:
                self._read(slots)
            except Error as error:
                failure = error
            lacking = [slot for slot in slots if slot not in self._finished]
            if self._origins and not lacking:
                return
            if len(lacking) < len(slots):
                give_up_at, spare_copies = None, _SPARE_COPIES
            slots, give_up_at = lacking, give_up_at or time.monotonic() + _PATIENCE_S
            if failure is None:
                continue  # the rest have moved to another cell
            spare_copies -= failure.reason in OF_ONE_COPY
            # Only a node that was named in place of a router says ERR_WRONG_CELL.
            passing = failure.reason in (*PASSING, *OF_ONE_COPY) and spare_copies >= 0
            if not passing or failure.reason == "ERR_WRONG_CELL":
                raise failure
            if time.monotonic() > (give_up_at if self._origins else began + _FIRST_CONTACT_S):
                raise failure
            self._stopped.wait(_PAUSE_S)

    def _read(self, slots: list[int]) -> None:
        """Of a stream that breaks off, the slots that came whole are kept."""
        request = ReadBackupRequest(slots=slots, tombstones_only=self._kind == "tombstones")
        with closing(self._source(request)) as pieces:
            origin = next(pieces).origin
            archive.check_versions("the store", archive.FORMAT, origin.data_format, origin.feature)
            self._add_origin(origin)
            name = archive.PARTS.replace("*", f"{next(self._numbers):04}")
            part, digest = Part(name, origin.cell, origin.index), hashlib.sha256()
            with whole_files.create(self._path / name, whole_files.PRIVATE) as file:
                try:
                    for piece in pieces:
                        if self._stopped.is_set():
                            break
                        if piece.page:
                            room.check_spare(self._path, f"no backup fits in {self._path}")
                            file.write(framed := archive.framed(piece.page))
                            digest.update(framed)
                        if piece.finished_slots:
                            part.slots += piece.finished_slots
                            part.size_bytes, self.checksums[name] = file.tell(), digest.hexdigest()
                            part.namespaces += piece.namespaces
                            part.grains += piece.grains
                            self._finished.update(piece.finished_slots)
                            self._progress(len(self._finished), SLOTS)
                finally:
                    if part.slots:
                        file.truncate(part.size_bytes)
                        os.fsync(file.fileno())
                        self._parts.append(part)
                    else:
                        (self._path / name).unlink()

    def _add_origin(self, origin: BackupOrigin) -> None:
        first = self._origins[0] if self._origins else origin
        if first.catalog.cluster != origin.catalog.cluster:
            raise Unavailable(
                "the servers named are of different stores", reason="ERR_WRONG_CLUSTER"
            )
        if origin.catalog.restoration.id and not origin.catalog.restoration.finished:
            cause = "the cluster has only part of its data, since a restore has not finished"
            raise Unavailable(cause, reason="ERR_RESTORING")
        self._origins.append(origin)

    def _manifest(self) -> Manifest:
        origins = self._origins
        # Cell 0 sets the model, and the first that is set may come in the middle of a backup.
        by_authority = sorted(origins, key=lambda origin: (origin.cell, -origin.index))
        model = next((origin.model for origin in by_authority if origin.model), None)
        return Manifest(
            archive.FORMAT,
            max(origin.data_format for origin in origins),
            max(origin.feature for origin in origins),
            kind=self._kind,
            began_ms=origins[0].read_ms,
            clock_ms=max(origin.clock_ms for origin in origins),
            model=records.decode_model(model) if model else None,
            catalog=max((o.catalog for o in origins), key=lambda c: c.version).SerializeToString(),
            parts=sorted(self._parts, key=lambda part: part.file),
        )
