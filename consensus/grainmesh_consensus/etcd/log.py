"""The replicated log as a node uses it: append, wait for the apply, and the read barrier."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any

from grainmesh_api import deadlines
from grainmesh_api.errors import Overloaded, Unavailable
from grainmesh_api.limits import MIB
from grainmesh_api.telemetry import traces
from grainmesh_api.telemetry.redaction import words_of
from grainmesh_consensus.combiner import Combiner
from grainmesh_consensus.etcd import entries
from grainmesh_consensus.etcd.client import Etcd, rpc
from grainmesh_consensus.etcd.entries import Entry, Position
from grainmesh_consensus.etcd.follower import Follower
from grainmesh_consensus.etcd.identity import Founded, founded_again
from grainmesh_consensus.etcd.reader import LOG_KEY, Reader
from grainmesh_consensus.etcd.spool import Spool
from grainmesh_consensus.etcd.trimming import Trimmer
from grainmesh_consensus.log import Refused

# A call that went to a dead leader is never answered, so attempts are short: the next one then
# follows the election closely. After the patience runs out, another replica may do better.
_ATTEMPT_S = 0.2
_PATIENCE_S = 2.5
_APPLY_PATIENCE_S = 20.0
_MAX_GROUP_BYTES = MIB


class _CutShort(Unavailable):
    """A group failed at the deadline of the caller who ran it. Others in it may have time left."""


@contextmanager
def _for_a_group() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        if deadlines.remaining_s():
            raise
        raise _CutShort(error.cause, reason=error.reason) from None


def _behind() -> Unavailable:
    return Unavailable("this replica is behind its cell's log", reason="ERR_NOT_READY")


class EtcdLog:
    """`halted` is set, and `on_halt` called, when the log can no longer be followed."""

    may_repeat = True

    def __init__(
        self,
        etcd: Etcd,
        founded: Founded,
        follower: Follower,
        trimmer: Trimmer,
        spool: Spool | None,
        on_halt: Callable[[], None],
    ) -> None:
        self._etcd = etcd
        self._founded = founded
        self._follower = follower
        self._trimmer = trimmer
        self._on_halt = on_halt
        self._reader = Reader(etcd, founded)
        self._progress = threading.Condition()
        self._awaited: dict[bytes, list[Any] | None] = {}
        self._appends: Combiner[Sequence[bytes], list[Any]] = Combiner(
            self._propose, lambda commands: sum(map(len, commands)), _MAX_GROUP_BYTES, lanes=2
        )
        self._barriers: Combiner[None, None] = Combiner(self._share_barrier, lambda _: 0, 0)
        self._etcd_answers = True
        self.full = False
        self.halted: Exception | None = None
        self._closing = False
        self._thread = threading.Thread(
            target=self._follow, args=(spool,), name="grainmesh-apply", daemon=True
        )
        self._thread.start()

    def _entries(self, spool: Spool | None) -> Iterator[Entry]:
        if spool:
            with closing(spool):
                yield from spool.drain(self._follower.position)
        yield from self._reader.follow(self._follower.position)

    def _follow(self, spool: Spool | None) -> None:
        try:
            for entry in self._entries(spool):
                batch_id, results = self._follower.apply(entry)
                self._trimmer.note(entry)
                with self._progress:
                    if batch_id and self._awaited.get(batch_id, ()) is None:
                        self._awaited[batch_id] = results
                    self._progress.notify_all()
                if self._closing:
                    return
        except Exception as error:
            self.halt(error)

    def halt(self, cause: Exception) -> None:
        with self._progress:
            self.halted = self.halted or cause
            self._progress.notify_all()
        self._on_halt()

    def append(self, commands: Sequence[bytes]) -> list[Any]:
        if self.full:
            cause = "the cell's log is full, because too few replicas have stored it to trim it"
            raise Overloaded(cause)
        return self._in_a_group(self._appends, commands)

    def _in_a_group[T, R](self, groups: Combiner[T, R], item: T) -> R:
        """Each caller keeps its own deadline, whichever caller runs the group."""
        give_up_at = time.monotonic() + _PATIENCE_S
        while True:
            try:
                return groups.submit(item, deadlines.remaining_s(threading.TIMEOUT_MAX))
            except _CutShort:
                if not deadlines.remaining_s() or time.monotonic() > give_up_at:
                    raise
            except TimeoutError:
                if self._etcd_answers:
                    raise _behind() from None
                cause = f"etcd at {self._etcd.address} has no quorum, or is too slow"
                raise Unavailable(cause, reason="ERR_NO_QUORUM") from None

    def _propose(self, appends: list[Sequence[bytes]]) -> list[list[Any]]:
        batch_id = os.urandom(entries.BATCH_ID_BYTES)
        parts = entries.cut(batch_id, [c for commands in appends for c in commands])
        with _for_a_group():
            results = iter(self._send(batch_id, parts))
        return [list(islice(results, len(commands))) for commands in appends]

    def clear_parts(self) -> Position:
        """Has every replica drop its staged parts, and gives a position that is not before that."""
        batch_id = os.urandom(entries.BATCH_ID_BYTES)
        self._send(batch_id, [entries.clearing(batch_id)])
        return self._follower.position

    def _send(self, batch_id: bytes, parts: list[bytes]) -> list[Any]:
        self._awaited[batch_id] = None
        try:
            while (results := self._awaited[batch_id]) is None:
                self._send_once(batch_id, parts)
        finally:
            with self._progress:
                del self._awaited[batch_id]
        return results

    def _send_once(self, batch_id: bytes, parts: list[bytes]) -> None:
        """Returns when the batch is applied, or when a clearing has dropped some of its parts."""
        follower, clearings = self._follower, self._follower.clearings
        for part in parts:
            self._put(part, batch_id)
        self._await(lambda: self._awaited[batch_id] is not None or follower.clearings != clearings)
        if self._awaited[batch_id] is None:
            self.barrier()  # the clearing may have come before all of them

    def _put(self, part: bytes, batch_id: bytes) -> None:
        put = rpc.RequestOp(request_put=rpc.PutRequest(key=LOG_KEY, value=part))
        request = self._founded.guard(put)

        def attempt(timeout_s: float) -> bool:
            # An attempt that timed out may have been committed all the same.
            applied = self._awaited[batch_id] is not None
            return applied or bool(self._etcd.txn(request, timeout_s).succeeded)

        if not self._persist(attempt):
            raise Unavailable(founded_again().cause, reason="ERR_NOT_READY")

    def _persist[R](self, attempt: Callable[[float], R]) -> R:
        started = time.monotonic()
        patience_s = deadlines.remaining_s(_PATIENCE_S)
        while True:
            self._check_running()
            spent_s = time.monotonic() - started
            try:
                # Past the length of an election, slowness is the likelier cause.
                result = attempt(
                    min(_ATTEMPT_S if spent_s < 1 else _PATIENCE_S, patience_s - spent_s)
                )
                self._etcd_answers = True
                return result
            except Unavailable as error:
                self._etcd_answers = False
                if error.reason == "ERR_UNREACHABLE" or time.monotonic() - started >= patience_s:
                    raise Unavailable(error.cause, reason="ERR_NO_QUORUM") from None
            time.sleep(0.02)

    @traces.spanned("read barrier")
    def barrier(self) -> None:
        self._in_a_group(self._barriers, None)

    def _share_barrier(self, reads: list[None]) -> list[None]:
        """Every one of these reads arrived before the question to etcd is sent."""
        with _for_a_group():
            try:
                head = self._persist(self._reader.head)
            except Refused as error:
                raise Unavailable(error.cause, reason="ERR_NOT_READY") from None
            if self._follower.position.index < head.index:
                self._await(lambda: self._follower.position.index >= head.index)
        return reads

    def _await(self, reached: Callable[[], bool]) -> None:
        with self._progress:
            self._progress.wait_for(
                lambda: reached() or self.halted or self._closing,
                deadlines.remaining_s(_APPLY_PATIENCE_S),
            )
            if not reached():
                self._check_running()
                raise _behind()

    def _check_running(self) -> None:
        if self.halted or self._closing:
            why = words_of(self.halted) if self.halted else "it is closing"
            cause = f"this replica has stopped following its log ({why})"
            raise Unavailable(cause, reason="ERR_NOT_READY")

    def close(self) -> None:
        with self._progress:
            self._closing = True
            self._progress.notify_all()
        self._reader.stop()
        self._thread.join()
