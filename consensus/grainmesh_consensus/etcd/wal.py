"""The files of a running member's write-ahead log. Only their names and locks are read."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple


class Segment(NamedTuple):
    number: int
    first_index: int  # Raft's
    path: Path


def _numbers(path: Path) -> tuple[int, int]:
    first, second = path.stem.split("-")
    return int(first, 16), int(second, 16)


def segments(member: Path) -> list[Segment]:
    return sorted(Segment(*_numbers(path), path) for path in member.glob("wal/*.wal"))


def snapshot_index(member: Path) -> int:
    """The Raft index from which the member would replay its log after a restart."""
    return max((_numbers(path)[1] for path in member.glob("snap/*.snap")), default=0)


def remove_released(member: Path, last: int, held: ExitStack) -> bool:
    """Removes the segments up to number `last` if etcd has let go of them, and tells if it has.

    etcd would do the same, by the same locks, but only every 30 s. It exits if a file is gone once
    it has the lock, so ours stay in `held`, for the caller to give up well after this call.
    """
    found = segments(member)
    try:
        for old in (segment for segment in found if segment.number <= last):
            # A member that is down or starting has no locks, and may need every segment.
            if not _is_locked(found[-1].path):
                return False
            file = held.enter_context(old.path.open("r+b"))
            if not (_lock(file, os.F_TLOCK) and _is_locked(found[-1].path)):
                file.close()
                return False
            old.path.unlink()
    except FileNotFoundError:  # etcd came first
        return False
    return True


def _is_locked(path: Path) -> bool:
    with path.open("rb") as file:
        return not _lock(file, os.F_TEST)


def _lock(file: BinaryIO, how: int) -> bool:
    try:
        os.lockf(file.fileno(), how, 0)
    except BlockingIOError, PermissionError:
        return False
    return True
