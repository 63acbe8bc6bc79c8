"""Gathers the grains that recalls have returned, and logs them together, off the read path."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from grainmesh_api.calls import Hit
from grainmesh_api.errors import Error
from grainmesh_api.governance import SYSTEM_NAMESPACE
from grainmesh_consensus.log import Log
from grainmesh_node.routine import Routine
from grainmesh_node.state import commands
from grainmesh_node.storage.room import Room

MAX_WAITING = 10_000

_EVERY_S = 2.0
_SEQS_AN_ENTRY = 100  # so that a read or a write behind it waits about a millisecond


class Uses:
    """A use that finds no room, or no quorum, is dropped: the grain's next one takes its place."""

    def __init__(self, log: Log, room: Room, now_ms: Callable[[], int]) -> None:
        self._log = log
        self._room = room
        self._now_ms = now_ms
        self._waiting: set[tuple[str, int]] = set()
        self._lock = threading.Lock()
        self._flushing = threading.Lock()
        self._routine = Routine("uses", _EVERY_S, self.flush)
        self._routine.start()

    def note(self, hits: Iterable[Hit]) -> None:
        if stale := [(hit.grain.namespace, hit.stale_seq) for hit in hits if hit.stale_seq]:
            self.note_seqs(stale)

    def note_seqs(self, uses: Iterable[tuple[str, int]]) -> None:
        with self._lock:
            for use in uses:
                if len(self._waiting) < MAX_WAITING and use[0] != SYSTEM_NAMESPACE:
                    self._waiting.add(use)

    def flush(self) -> None:
        with self._flushing:
            with self._lock:
                waiting, self._waiting = self._waiting, set()
            uses = sorted(waiting)
            for start in range(0, len(uses), _SEQS_AN_ENTRY):
                entry: dict[str, list[int]] = {}
                for namespace, seq in uses[start : start + _SEQS_AN_ENTRY]:
                    entry.setdefault(namespace, []).append(seq)
                now_ms = self._now_ms()
                packed = [commands.pack(commands.Use(s), name, now_ms) for name, s in entry.items()]
                self._room.check_growth()
                self._log.append(packed)

    def close(self) -> None:
        """A store that is opened for one recall still counts it. A replica waits for no quorum."""
        self._routine.close()
        if not self._log.may_repeat:
            with suppress(Error):
                self.flush()
