"""Export of whole namespaces, with their histories and tombstones."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from grainmesh.client import Client
from grainmesh.files.progress import EVERY_ENTRIES, Progress
from grainmesh_api.calls import Namespace
from grainmesh_api.errors import NotFound
from grainmesh_api.formats import format_of
from grainmesh_api.formats.entries import Held
from grainmesh_api.schema import suggest
from grainmesh_api.values import check_namespace
from grainmesh_node.storage.folder import sync_folder


class ExportReport(msgspec.Struct):
    grains: int = 0  # current and superseded
    forgotten: int = 0  # tombstones
    vectors_left_out: int = 0  # given by callers; the binary formats have no place for them
    namespaces: list[str] = []


def export_file(
    db: Client,
    path: str | os.PathLike[str],
    *,
    namespace: str | None = None,
    progress: Progress | None = None,
) -> ExportReport:
    """Writes one namespace, or all, to a file whose extension gives its format.

    A file that is there already is replaced only by a complete export.
    """
    file_format = format_of(path := Path(path))
    chosen = _chosen(db, namespace)
    total = sum(found.grains + found.superseded + found.forgotten for found in chosen)
    report = ExportReport(namespaces=[found.name for found in chosen])

    def held() -> Iterator[Held]:
        for name in report.namespaces:
            for transfer in db.export_transfers(namespace=name):
                report.grains += transfer.draft is not None
                report.forgotten += transfer.forgotten
                if transfer.draft and transfer.draft.vector and not file_format.carries_vectors:
                    report.vectors_left_out += 1
                done = report.grains + report.forgotten
                if progress and (done % EVERY_ENTRIES == 0 or done == total):
                    progress("exporting", done, max(done, total))
                yield name, transfer

    with _replacing(path) as unfinished:
        file_format.write(held(), unfinished)
    return report


def _chosen(db: Client, namespace: str | None) -> list[Namespace]:
    existing = {found.name: found for found in db.namespaces()}
    if namespace is None:
        return list(existing.values())
    name = check_namespace(namespace)
    if name not in existing:
        raise NotFound(f"there is no namespace {name!r}{suggest(name, existing)}")
    return [existing[name]]


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A new file that takes the place of `path` if the block succeeds."""
    target = path.resolve()
    unfinished = target.with_name(f".grainmesh-{secrets.token_hex(8)}.part")
    try:
        unfinished.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, unfinished)
            yield unfinished
            with unfinished.open("rb") as file:
                os.fsync(file.fileno())
            unfinished.replace(target)
            sync_folder(target.parent)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
