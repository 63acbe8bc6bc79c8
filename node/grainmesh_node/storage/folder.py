"""A data folder: its parts, its format version, and the lock that gives it one owner."""

import os
from contextlib import suppress
from pathlib import Path

import filelock

from grainmesh_api.errors import InvalidArgument, Unavailable

FORMAT = 2
_READABLE = ("1", "2")  # a folder is marked as the newest once it is opened

FORMAT_FILE, ROCKSDB = "grainmesh.format", "rocksdb"
TEXT_INDEX, VECTOR_INDEX = "bm25-index", "vector-index"
RESTORING = "grainmesh-restoring"  # a folder that is there until a restore has finished

_CONNECT = 'connect to that, with `--server 127.0.0.1:7410` or grainmesh.connect("127.0.0.1:7410")'


def check_format(path: Path) -> str:
    """The format that the folder names, if any. It only reads."""
    found = (
        file.read_text(errors="replace").strip() if (file := path / FORMAT_FILE).exists() else ""
    )
    if found and found not in _READABLE:
        raise InvalidArgument(
            f"{path} has data format {found:.20}, and this Grainmesh reads format {FORMAT}; "
            "upgrade Grainmesh",
            reason="ERR_VERSION",
        )
    return found


def check_restored(path: Path) -> None:
    if (path / RESTORING).exists():
        cause = f"a restore into {path} has not finished; if it was interrupted, run it again"
        raise InvalidArgument(cause, reason="ERR_RESTORING")


def check_not_a_cluster(path: Path) -> None:
    if (path / "cluster.json").exists():
        cause = f"{path} is a cluster's folder; run `grainmesh cluster up` and {_CONNECT}"
        raise InvalidArgument(cause, reason="ERR_FOLDER")


class DataFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.rocksdb = self.path / ROCKSDB
        self.text_index = self.path / TEXT_INDEX
        self.vector_index = self.path / VECTOR_INDEX
        self._format = self.path / FORMAT_FILE
        self._lock = filelock.FileLock(self.path / "grainmesh.lock", thread_local=False)
        try:
            self._claim()
        except filelock.Timeout:
            raise Unavailable(
                f"the data folder {self.path} is open already, in this or another process. To "
                f"share it, run `grainmesh serve --data DIR` and {_CONNECT}",
                reason="ERR_FOLDER_IN_USE",
            ) from None
        except OSError as error:
            why = "it is a file" if self.path.is_file() else error.strerror
            cause = f"cannot use {self.path} as a data folder: {why}"
            raise InvalidArgument(cause, reason="ERR_FOLDER") from None

    def _claim(self) -> None:
        check_not_a_cluster(self.path)
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = check_format(self.path)
        check_restored(self.path)
        self._lock.acquire(blocking=False)
        if found == str(FORMAT):
            return
        # The index folders get emptied on a rebuild, so they must never be someone else's.
        for part in () if found else (self.rocksdb, self.text_index, self.vector_index):
            if part.exists():
                self.close()
                cause = f"{self.path} has a {part.name} folder but no {self._format.name} file"
                raise InvalidArgument(f"{cause}, so it is not a data folder", reason="ERR_FOLDER")
        self._format.touch()
        with self._format.open("r+") as file:  # not emptied first, which a crash could leave so
            file.write(f"{FORMAT}\n")
            file.flush()
            os.fsync(file.fileno())

    def close(self) -> None:
        self._lock.release()


def size_bytes(path: Path) -> int:
    """The data in a folder's files. Some are sparse or preallocated, and any may be deleted."""
    total = 0
    for folder, _, names in os.walk(path):
        for name in names:
            with suppress(FileNotFoundError):
                stat = Path(folder, name).stat()
                total += min(stat.st_size, stat.st_blocks * 512)
    return total


def sync_folder(path: Path) -> None:
    """Makes the names in a folder durable, which syncing its files does not."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
