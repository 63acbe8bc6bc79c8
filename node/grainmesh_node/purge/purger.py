"""Purges one node's folder, when it is asked to and when an erasure has waited long enough."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from grainmesh_api.errors import PASSING, Error, Unavailable
from grainmesh_node.purge.ledger import Ledger, Target
from grainmesh_node.routine import Routine
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.folder import DataFolder, sync_folder
from grainmesh_node.verification import Verifier
from grainmesh_node.views import Views

logger = logging.getLogger(__name__)


_CHECK_EVERY_S = 1.0
_POLL_S = 0.02
_PATIENCE_S = 10.0  # with a peer or a member that does not answer
_MARK_KEPT_S = 2.0
_RESUME_AFTER_MS, _RESTART_AFTER_MS = 2_000, 60_000

Finish = Callable[[], None]
Begin = Callable[[Target], Finish]
"""What a replica does before its node's own files are scrubbed. It gives what to do after."""


class _Scrubbed(NamedTuple):
    target: Target
    finish: Finish | None


class _Failure(NamedTuple):
    began_ms: int
    retry_ms: int
    cause: str


class Purger:
    """One thread does the work, so callers that ask meanwhile share it, or the next purge."""

    def __init__(
        self,
        folder: DataFolder,
        database: Database,
        views: Views,
        verifier: Verifier,
        after_s: float,
    ) -> None:
        self._folder = folder
        self._database = database
        self._views = views
        self._verifier = verifier
        self._after_ms = after_s * 1000
        self.ledger = Ledger(database)
        self._begin: Begin | None = None
        self._changed = threading.Condition()
        self._wanted = Target(0, 0)
        self._scrubbed: _Scrubbed | None = None
        self._failure: _Failure | None = None
        self._logged = ""
        self._routine = Routine("purge", _CHECK_EVERY_S, self._step)

    def start(self, begin: Begin | None = None) -> None:
        self._begin = begin
        self._routine.start()

    def target(self) -> Target:
        """All that has been erased so far."""
        asked_ms = self._database.now_ms()
        return Target(self.ledger.erased, asked_ms)

    def ask(self, target: Target, wait_s: float = 0) -> bool:
        """Starts on the target if need be, and tells if it is purged. Raises if that has failed."""
        target = Target(*map(min, target, self.target(), strict=True))

        def has_failed() -> bool:
            return bool(self._failure and self._failure.began_ms > target.asked_ms)

        with self._changed:
            if self.ledger.purged < target.erasure and not has_failed():
                if target.erasure > self._wanted.erasure:
                    self._wanted = target
                self._failure = None
                self._routine.wake()
                self._changed.wait_for(
                    lambda: self.ledger.purged >= target.erasure or has_failed(), wait_s
                )
            if self.ledger.purged >= target.erasure:
                return True
            if self._failure and has_failed():
                raise Unavailable(f"the purge failed: {self._failure.cause}", reason="ERR_PURGE")
            return False

    def _is_overdue(self) -> bool:
        ledger = self.ledger
        waited_ms = self._database.now_ms() - ledger.since_ms
        return ledger.erased > ledger.purged and waited_ms >= self._after_ms

    def _step(self) -> None:
        with self._changed:
            now = self.target()
            if self._failure and now.asked_ms < self._failure.retry_ms:
                return
            # A purge that is held up takes on later erasures only when they are due as well.
            idle = self._wanted.erasure <= self.ledger.purged
            later_are_due = now.asked_ms - self._wanted.asked_ms >= self._after_ms
            if self._is_overdue() and (idle or later_are_due):
                self._wanted = now
            target = self._wanted
        if target.erasure <= self.ledger.purged:
            return
        failure = None
        try:
            self._purge(target)
        except Exception as error:
            if not self._routine.closing and str(error) != self._logged:
                self._logged = str(error)
                logger.warning("the purge failed: %s", error, exc_info=not isinstance(error, Error))
            pause_ms = _RESUME_AFTER_MS if self._scrubbed else _RESTART_AFTER_MS
            failure = _Failure(now.asked_ms, self._database.now_ms() + pause_ms, str(error))
        with self._changed:
            self._failure = failure
            self._changed.notify_all()

    def _purge(self, target: Target) -> None:
        if self._scrubbed is None or self._scrubbed.target.erasure < target.erasure:
            self._scrubbed = None
            self._database.room.check_rewrite()
            finish = self._begin(target) if self._begin else None
            self._views.scrub(self._check_open_with_room)
            self._database.scrub(self._wait_for_readers)
            self._scrubbed = _Scrubbed(target, finish)
        if self._scrubbed.finish:
            self._scrubbed.finish()
        sync_folder(self._folder.path)
        self.ledger.record(target)
        self._scrubbed, self._logged = None, ""

    def _wait_for_readers(self, are_gone: Callable[[], bool]) -> None:
        def without_marks() -> bool:
            self._verifier.drop_marks(_MARK_KEPT_S)
            return are_gone()

        self.wait_until(without_marks)

    def wait_until(self, reached: Callable[[], bool]) -> None:
        while not self.persist(reached):
            time.sleep(_POLL_S)

    def persist[R](self, attempt: Callable[[], R]) -> R:
        """For the purge's own thread. It sits out a short outage, and ends when the node closes."""
        give_up_at = time.monotonic() + _PATIENCE_S
        while True:
            self._check_open()
            try:
                return attempt()
            except Unavailable as error:
                if error.reason not in (*PASSING, "ERR_AWAY") or time.monotonic() > give_up_at:
                    raise
            time.sleep(_POLL_S)

    def _check_open(self) -> None:
        if self._routine.closing:
            raise Unavailable("the store is closed", reason="ERR_CLOSED")

    def _check_open_with_room(self) -> None:
        self._check_open()
        self._database.room.check_floor()

    def finish_overdue(self) -> None:
        """A store that is only ever open for a moment would otherwise never get to the end."""
        if self._is_overdue():
            target = self.target()
            with suppress(Unavailable):  # it is logged, and the next open tries again
                while not self.ask(target, _CHECK_EVERY_S):
                    pass

    def stop(self) -> None:
        self._routine.stop()

    def close(self) -> None:
        self._routine.close()
