"""Keeps the traces of writes for the work that follows them later, in batches."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from grainmesh_api.telemetry import traces
from grainmesh_api.telemetry.traces import Attributes, Parent, Spans

_MAX_WAITING = 1024


class Waiting(NamedTuple):
    parent: Parent
    namespace: str
    first: int  # log indexes or a namespace's sequence numbers
    last: int


class Deferred:
    """When too many wait, the oldest traces go without their later spans."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Waiting] = deque(maxlen=_MAX_WAITING)

    def note(self, parent: Parent, namespace: str, first: int, last: int) -> None:
        with self._lock:
            self._waiting.append(Waiting(Parent(parent.header), namespace, first, last))

    def _take(self, is_due: Callable[[Waiting], bool]) -> list[Waiting]:
        with self._lock:
            waiting = list(self._waiting)
            self._waiting.clear()
            self._waiting.extend(one for one in waiting if not is_due(one))
        return [one for one in waiting if is_due(one)]

    def batch(self, name: str, is_due: Callable[[Waiting], bool]) -> AbstractContextManager[object]:
        """One span, in the first of the traces that are due, with links to the others."""
        if not (self._waiting and (due := [one.parent for one in self._take(is_due)])):
            return traces.NOTHING
        return Spans(due[:1], name, links=due[1:])

    def each(
        self, name: str, namespace: str, first: int, last: int, attributes: Attributes
    ) -> AbstractContextManager[object]:
        """A span in every trace that wrote within that range. Those that reach past it wait on."""
        if not self._waiting:
            return traces.NOTHING
        begun = self._take(lambda one: one.namespace == namespace and one.first <= last)
        with self._lock:
            self._waiting.extend(one for one in begun if one.last > last)
        parents = {one.parent: None for one in begun if one.last >= first}
        return Spans(parents, name, attributes) if parents else traces.NOTHING
