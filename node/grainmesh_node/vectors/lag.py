"""The grains whose vectors have changed in RocksDB, but not yet in Qdrant."""

import threading
from collections import OrderedDict, deque
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

REFILL = 0
"""In place of a log index: the grains are owed to an engine that was emptied."""


class Owed(NamedTuple):
    namespace: str
    entry: int  # the log index that changed them, or an earlier one
    seqs: Sequence[int]


class Lag:
    """Any thread adds to it. One at a time takes from it, and then says that it is `done`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._owed: OrderedDict[str, deque[Owed]] = OrderedDict()
        self._pressing: OrderedDict[str, None] = OrderedDict()
        self._taken: list[Owed] = []
        self.points = 0

    @property
    def pressing(self) -> bool:
        return bool(self._pressing)

    def owes(self, namespace: str) -> bool:
        return namespace in self._owed

    def seqs(self, namespace: str, most: int) -> set[int] | None:
        """All that is owed to the namespace, taken or not, or None if that is over `most`."""
        with self._lock:
            taken = (owed for owed in self._taken if owed.namespace == namespace)
            parts = [owed.seqs for owed in chain(taken, self._owed.get(namespace, ()))]
        return set(chain(*parts)) if sum(map(len, parts)) <= most else None

    def add(self, owed: Owed, *, pressing: bool) -> None:
        with self._lock:
            queue = self._owed.setdefault(owed.namespace, deque())
            if queue and owed.entry <= queue[0].entry:
                queue.appendleft(owed)
            else:
                queue.append(owed)
            self.points += len(owed.seqs)
            if pressing:
                self._pressing[owed.namespace] = None

    def press_all(self) -> None:
        with self._lock:
            self._pressing.update(dict.fromkeys(self._owed))

    def first_entry(self) -> int | None:
        with self._lock:
            return min((queue[0].entry for queue in self._owed.values()), default=None)

    def owes_up_to(self, namespace: str | None, entry: int) -> bool:
        """Whether a change up to that log index is owed to the namespace, or to any."""
        with self._lock:
            queues = self._owed.values() if namespace is None else [self._owed.get(namespace)]
            return any(queue and queue[0].entry <= entry for queue in queues)

    def take(self, namespace: str | None, room: int, up_to: int) -> list[Owed]:
        """At most `room` grains of that namespace, or of the next in turn, pressing ones first."""
        with self._lock:
            taken = self._taken = []
            for name in chain(self._pressing, self._owed) if namespace is None else [namespace]:
                queue = self._owed.get(name)
                while queue and room and queue[0].entry <= up_to:
                    owed = queue.popleft()
                    if len(owed.seqs) > room:
                        queue.appendleft(owed._replace(seqs=owed.seqs[room:]))
                        owed = owed._replace(seqs=owed.seqs[:room])
                    taken.append(owed)
                    room -= len(owed.seqs)
                if not room:
                    break
        return taken

    def done(self) -> None:
        with self._lock:
            taken, self._taken = self._taken, []
            for name, _, seqs in taken:
                self.points -= len(seqs)
                if self._owed.get(name):
                    self._owed.move_to_end(name)
                    if name in self._pressing:
                        self._pressing.move_to_end(name)
                else:
                    self._owed.pop(name, None)
                    self._pressing.pop(name, None)
