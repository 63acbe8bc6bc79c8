"""Import in two passes: the first checks all of a file, and the second writes what it checked."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import IO, BinaryIO

import msgspec

from grainmesh import telemetry
from grainmesh.client import Client
from grainmesh.files.batches import Batch, batched
from grainmesh.files.catching_up import supersessions
from grainmesh.files.progress import EVERY_ENTRIES, Progress
from grainmesh_api import limits
from grainmesh_api.calls import Import, Imported, Transfer
from grainmesh_api.errors import Error, InvalidArgument
from grainmesh_api.formats import format_of
from grainmesh_api.formats.entries import Entry, located
from grainmesh_api.formats.moving import reader_of
from grainmesh_api.formats.moving.move import LeftOut, Move
from grainmesh_api.values import check_namespace

_LENGTH_BYTES = 4
_LASTING_ID_BYTES = 16

_Read = Callable[[BinaryIO], Iterator[Entry]]


class ImportReport(Imported):
    """What an import did.

    Of the file's grains, `added` were new, `present` were there already, and `refused` had been
    forgotten. `forgotten` grains were removed from the store. `conflicts` are supersessions that
    contradict the store's, which stand, and `protected` are changes that a policy or a lifecycle
    forbids. `unplaced` forgets found no namespace to be kept in. Of another store's file,
    `updated` records had changed since an earlier import, and `left_out` is what was not carried.
    """

    unplaced: int = 0
    namespaces: list[str] = msgspec.field(default_factory=list)
    updated: int = 0
    left_out: list[LeftOut] = msgspec.field(default_factory=list)


def import_file(
    db: Client,
    path: str | os.PathLike[str],
    *,
    namespace: str | None = None,
    together: bool = False,
    progress: Progress | None = None,
) -> ImportReport:
    """Imports a file, whose extension gives its format. Running it again doubles nothing.

    `namespace` takes the grains that name none, and a blob that names another is refused. A fault
    in the file raises `InvalidArgument` with its line or record, before anything is written.

    In a file of mem0 or Engrava, each owner gets a namespace, which stands for `{owner}` if
    `namespace` has that. Only with `together` do several owners share one.
    """
    path = Path(path)
    asked = None if namespace is None else check_namespace(namespace)
    foreign, store = reader_of(path), db.describe()
    if together and not foreign:
        raise InvalidArgument("is only for the files of mem0 and Engrava", field="together")
    survey = _Survey(store.dimensions)
    move = Move(asked, together, store.embedder, store.dimensions)
    read = (lambda file: foreign(file, move)) if foreign else _own_reader(path, asked)
    # The checked batches wait on disk: nothing is parsed twice, and the file may change meanwhile.
    with tempfile.TemporaryFile() as spool:
        for batch in batched(_checked(path, read, survey, progress)):
            packed = msgspec.msgpack.encode(batch)
            spool.write(len(packed).to_bytes(_LENGTH_BYTES) + packed)
        report, done = ImportReport(namespaces=sorted(survey.namespaces)), 0
        report.left_out = list(move.left_out.values())
        for batch in _spooled(spool):
            survey.give_lasting_ids(batch)
            try:
                _write(db, batch, report)
                if foreign:
                    _catch_up(db, batch, report)
            except Error as error:
                error.cause += f". The import stopped after {done:,} entries, and can be run again"
                raise
            done += len(batch.transfers)
            if progress:
                progress("importing", done, survey.entries)
        if report.conflicts and report.forgotten:
            # A link may have met a version that the file forgets only further on.
            again = ImportReport(namespaces=report.namespaces)
            for batch in _spooled(spool):
                survey.give_lasting_ids(batch)
                _write(db, batch, again)
            report.conflicts = again.conflicts
    return report


def _own_reader(path: Path, namespace: str | None) -> _Read:
    read = format_of(path).read
    return lambda file: read(file, namespace)


def _spooled(spool: IO[bytes]) -> Iterator[Batch]:
    spool.seek(0)
    while length := int.from_bytes(spool.read(_LENGTH_BYTES)):
        yield msgspec.msgpack.decode(spool.read(length), type=Batch)


class _Survey:
    """What the first pass learns about the file as a whole."""

    def __init__(self, dimensions: int) -> None:
        self.entries = 0
        self.namespaces: set[str] = set()
        self._digest = sha256()
        self._dimensions = dimensions
        self._dimensions_from = "this store's vectors have"

    def take(self, entry: Entry) -> None:
        self.entries += 1
        self._digest.update(entry.content)
        draft = entry.transfer.draft
        if entry.namespace and (draft or entry.transfer.forgotten):
            self.namespaces.add(entry.namespace)
        if draft and draft.vector:
            self._check_dimensions(entry.place, len(draft.vector) // 4)

    def _check_dimensions(self, place: str, dimensions: int) -> None:
        if not self._dimensions:
            self._dimensions, self._dimensions_from = dimensions, f"that of {place} has"
        if dimensions != self._dimensions:
            cause = f"has {dimensions} numbers, but {self._dimensions_from} {self._dimensions}"
            raise located(place, InvalidArgument(cause, reason="ERR_DIMENSIONS", field="vector"))

    def give_lasting_ids(self, batch: Batch) -> None:
        """Lets the store know a line without `created_at` again, whenever this file comes back."""
        digest = self._digest.digest()
        for position, transfer in zip(batch.positions, batch.transfers, strict=True):
            if transfer.draft and transfer.draft.stamp:
                lasting_id = sha256(digest + position.to_bytes(8)).digest()
                transfer.lasting_id = lasting_id[:_LASTING_ID_BYTES]


def _checked(
    path: Path, read: _Read, survey: _Survey, progress: Progress | None
) -> Iterator[tuple[str | None, Transfer]]:
    with path.open("rb") as file:
        size_bytes = os.fstat(file.fileno()).st_size
        try:
            for entry in read(file):
                if progress and size_bytes and survey.entries % EVERY_ENTRIES == 0:
                    progress("checking", file.tell(), size_bytes)
                survey.take(entry)
                yield entry.namespace, entry.transfer
        except InvalidArgument as error:
            raise located(path, error) from None
        except RecursionError:  # JSON is parsed to a greater depth than it can be written again
            raise located(path, limits.too_deep()) from None


def _send(db: Client, namespace: str, transfers: list[Transfer]) -> Imported:
    """Not `import_transfers`, which would check each blob a second time."""
    return telemetry.call("import_file", db._backend.call, Import(namespace, transfers))


def _write(db: Client, batch: Batch, report: ImportReport) -> None:
    placed = {batch.namespace: batch.transfers} if batch.namespace else _place(db, batch, report)
    for namespace, transfers in placed.items():
        counts = _send(db, namespace, transfers)
        for name, count in msgspec.structs.asdict(counts).items():
            setattr(report, name, getattr(report, name) + count)


def _catch_up(db: Client, batch: Batch, report: ImportReport) -> None:
    for links in list(supersessions(db, batch)):
        counts = _send(db, batch.namespace or "", links)
        report.added += counts.added
        report.conflicts += counts.conflicts
        report.protected += counts.protected
        report.updated += not (counts.conflicts or counts.protected)


def _place(db: Client, batch: Batch, report: ImportReport) -> dict[str, list[Transfer]]:
    """Sends news of a grain whose namespace the file does not tell to those that hold it."""
    existing = [namespace.name for namespace in db.namespaces()]
    addresses = list({transfer.hash or "" for transfer in batch.transfers})
    holders: dict[str | None, list[str]] = defaultdict(list)
    for name in existing:
        for grain in filter(None, db.get_many(addresses, namespace=name)):
            holders[grain.hash].append(name)
    # A forget of a grain that nobody holds leaves tombstones where an older file might put it.
    guarded = report.namespaces or existing
    placed: dict[str, list[Transfer]] = defaultdict(list)
    if not guarded:
        report.unplaced += len({t.hash for t in batch.transfers if t.forgotten})
    for transfer in batch.transfers:
        for name in holders[transfer.hash] or (guarded if transfer.forgotten else []):
            placed[name].append(transfer)
    return placed
