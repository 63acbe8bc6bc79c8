"""Where backups go: a folder for one, or a series of dated ones of which the newest are kept."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_node.storage.folder import sync_folder
from grainmesh_router.backup import archive
from grainmesh_router.backup.archive import Kind

_DATED = re.compile(r"(backup|tombstones)-\d{8}T\d{6}\.\d{3}Z", re.ASCII)


def contents(path: Path) -> list[str]:
    """The names in a folder, less the one that a new volume comes with."""
    return (
        sorted({entry.name for entry in path.iterdir()} - {"lost+found"}) if path.exists() else []
    )


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The lock is on the folder itself, so taking it changes nothing."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            cause = f"another backup or restore is writing to {path}"
            raise Unavailable(cause, reason="ERR_FOLDER_IN_USE") from None
        yield
    finally:
        os.close(descriptor)


def _mark(path: Path) -> None:
    (path / archive.UNFINISHED).touch(0o600)
    sync_folder(path)


def _clear(path: Path) -> None:
    """Deletes only a backup's own files, and so that what a crash leaves is never whole."""
    _mark(path)
    for file in (path / archive.CHECKSUMS, path / archive.MANIFEST, *path.glob(archive.PARTS)):
        file.unlink(missing_ok=True)
    (path / archive.UNFINISHED).unlink()


def _remove(path: Path) -> None:
    _clear(path)
    with suppress(OSError):  # something else was put there
        path.rmdir()


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """A folder to write a backup to: a new or empty one, or that of an interrupted backup."""
    is_new = not path.exists()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(path):
        if (path / archive.UNFINISHED).exists():
            _clear(path)
        if contents(path):
            cause = f"{path} is not empty; name a new folder, or make dated ones in it with --keep"
            raise InvalidArgument(cause, reason="ERR_OCCUPIED")
        _mark(path)
        try:
            yield
        except BaseException:
            _remove(path) if is_new else _clear(path)
            raise


def _series(root: Path, kind: Kind) -> list[Path]:
    """Oldest first."""
    dated = (path for path in root.glob(f"{kind}-*") if _DATED.fullmatch(path.name))
    return sorted(path for path in dated if path.is_dir() and not path.is_symlink())


def next_in_series(root: Path, kind: Kind) -> Path:
    if (root / archive.MANIFEST).exists():
        raise InvalidArgument(
            f"{root} is itself a backup; name another folder", reason="ERR_OCCUPIED"
        )
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in _series(root, kind):  # before the new one needs their room
        with suppress(Unavailable, FileNotFoundError), locked(path):
            if (path / archive.UNFINISHED).exists():
                _remove(path)
    now = datetime.now(UTC)
    return root / f"{kind}-{now:%Y%m%dT%H%M%S}.{now.microsecond // 1000:03}Z"


def prune(newest: Path, kind: Kind, keep: int) -> list[Path]:
    """It spares the backup just taken, whatever its date, and those that it cannot read."""
    others = [p for p in _series(newest.parent, kind) if p != newest and archive.glance(p)]
    doomed = others[: max(len(others) - (keep - 1), 0)]
    for path in doomed:
        _remove(path)
    return doomed


def find(source: Path, *kinds: Kind) -> Path:
    """The backup itself or, of a series, the newest finished one of the first kind that it has."""
    for kind in kinds:
        if finished := [path for path in _series(source, kind) if archive.is_finished(path)]:
            return finished[-1]
    return source
