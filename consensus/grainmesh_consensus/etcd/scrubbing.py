"""Takes the log's past out of the files of one etcd member, while it runs.

Compaction leaves entries in the database's free pages and in the write-ahead log. etcd gives up a
segment of that log only when the segment is full and a snapshot has been taken past it.
"""

import os
import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from grainmesh_api.errors import Unavailable
from grainmesh_consensus.etcd import member, wal
from grainmesh_consensus.etcd.client import Etcd, rpc
from grainmesh_consensus.etcd.reader import THROUGH_RAFT

WaitUntil = Callable[[Callable[[], bool]], None]

_TURN_KEY = b"defragmenting"
_FILLER_BYTES = 256 * 1024
_BLANKS_AT_ONCE = 64
_MAX_FILLERS = 1024  # four segments' worth
_RELEASED_WITHIN_S = 30.0
_WRITES_A_STEP = 8
_LOCKS_HELD_S = 0.25
# What a crash leaves: a torn segment's copy, and databases that were half sent or half rewritten.
_LEFTOVERS = ("wal/*.broken", "snap/*.snap.db", "snap/tmp*", "snap/db.tmp*")


def _filler(size_bytes: int) -> object:
    """A transaction that goes into the write-ahead log, and stores nothing."""
    compare = rpc.Compare(key=b"nothing", target=rpc.Compare.VALUE, value=bytes(size_bytes))
    return rpc.TxnRequest(compare=[compare], success=[THROUGH_RAFT])


class MemberScrub:
    """Removes all before `revision`, which the member must have written to disk by now."""

    def __init__(self, etcd: Etcd, data: Path, revision: int) -> None:
        self._etcd = etcd
        self._data = data
        self._folder = data / member.FOLDER / "member"
        self._revision = revision
        self._last_segment = self._segments()[-1].number
        self._fillers = 0
        self._rewritten: os.stat_result | None = None

    def run(self, wait_until: WaitUntil, all_are_up: Callable[[], bool]) -> None:
        """A majority of the replicas must have stored the revision."""
        wait_until(self._check_version)
        wait_until(self._compact)
        wait_until(lambda: self._defragment(all_are_up))
        wait_until(self._pad)
        with ExitStack() as held:
            give_up_at = time.monotonic() + _RELEASED_WITHIN_S
            wait_until(lambda: self._remove_segments(held, give_up_at))
            time.sleep(_LOCKS_HELD_S)
        # Listed only now, since the member may have crashed meanwhile. Once it has applied one
        # more write, it has no further use for a database that it was sent before.
        leftovers = [path for pattern in _LEFTOVERS for path in self._folder.glob(pattern)]
        wait_until(self._write_blank)
        for path in leftovers:
            path.unlink(missing_ok=True)

    @property
    def folders(self) -> list[Path]:
        """Those from which `run` deletes files."""
        return [self._folder / "wal", self._folder / "snap"]

    def _check_version(self) -> bool:
        version = self._etcd.status().version
        if re.match(r"3\.5\.[0-5]\b", version):
            cause = f"etcd {version} is not safe to defragment; upgrade it to 3.5.6 or later"
            raise Unavailable(cause, reason="ERR_PURGE")
        return True

    def _write_blank(self) -> bool:
        self._etcd.repeat(_filler(0), 1)
        return True

    def _remove_segments(self, held: ExitStack, give_up_at: float) -> bool:
        if wal.remove_released(self._folder, self._last_segment, held):
            return True
        if time.monotonic() > give_up_at:
            cause = f"its etcd member is down, or its file locks in {self._data} cannot be seen"
            raise Unavailable(cause, reason="ERR_PURGE")
        return False

    def has_lasted(self) -> bool:
        """A member that falls behind is sent its leader's database, with all its free pages."""
        path = self._folder / "snap" / "db"
        return bool(self._rewritten and os.path.samestat(self._rewritten, path.stat()))

    def _segments(self) -> list[wal.Segment]:
        if segments := wal.segments(self._folder):
            return segments
        raise self._elsewhere()

    def _elsewhere(self) -> Unavailable:
        cause = f"its etcd member's files are not in {self._data}; give both the same --data"
        return Unavailable(cause, reason="ERR_PURGE")

    def _compact(self) -> bool:
        self._etcd.compact_physically(self._revision)
        return True

    def _defragment(self, all_are_up: Callable[[], bool]) -> bool:
        """A member answers nothing meanwhile, so they take turns."""
        if self._etcd.get(_TURN_KEY) or not all_are_up():
            return False
        if (turn := self._etcd.try_lock(_TURN_KEY)) is None:
            return False
        self._etcd.defragment()  # if this fails it may still be running, so the turn is kept
        self._rewritten = (self._folder / "snap" / "db").stat()
        self._etcd.unlock(turn)
        return True

    def _pad(self) -> bool:
        """Writes towards the next segment and then a snapshot in it. Tells if both are there."""
        for _ in range(_WRITES_A_STEP):
            segments = self._segments()
            # A member that has rejoined without its data counts from 0 again.
            self._last_segment = min(self._last_segment, segments[-1].number)
            later = [segment for segment in segments if segment.number > self._last_segment]
            if later and wal.snapshot_index(self._folder) > later[0].first_index:
                return True
            if self._fillers >= _MAX_FILLERS:
                raise self._elsewhere()
            if later:
                self._etcd.repeat(_filler(0), _BLANKS_AT_ONCE)
            else:
                self._etcd.repeat(_filler(_FILLER_BYTES), 1)
            self._fillers += 1
        return False
