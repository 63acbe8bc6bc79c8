"""Which traces the current work belongs to, and its spans in them.

Work is often done for many calls at once. It then has a span in each sampled call's trace, so that
every trace is whole, and those spans link to each other. Work for no sampled call costs one lookup.
"""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from grainmesh_api.errors import Error

if TYPE_CHECKING:
    from grainmesh_api.telemetry.tracer import Tracer


Attributes = Mapping[str, str | int]

EVERY_CALL = -1

_ODD = tuple("13579bdf")


class Parent(NamedTuple):
    header: str  # a W3C traceparent
    state: str = ""  # a W3C tracestate
    position: int = EVERY_CALL  # of its call, among those that are merged
    changes: Sequence[Any] = ()  # the transactions of its commands, while an entry is applied
    span: Any = None  # if it is of this process, which spares reading the header

    @property
    def is_sampled(self) -> bool:
        return self.header.endswith(_ODD)


ROOT = Parent("")
"""The parent of a call that came with no trace."""

DECLINED = Parent(f"00-{'f' * 32}-{'f' * 16}-00")
"""Stands for every new trace that is not sampled, since making up ids for them would be slow."""

sampled: ContextVar[tuple[Parent, ...]] = ContextVar("sampled", default=())
unsampled: ContextVar[Parent | None] = ContextVar("unsampled", default=None)
"""A trace that nobody records. It is passed on, so that the next hop does not decide anew."""

tracer: Tracer | None = None
"""Without one, a process makes no spans, and still passes on the traces that reach it."""

NOTHING = nullcontext()


class Spans:
    """Begins at once, and ends with its block. Without a name it only picks the block's traces."""

    __slots__ = ("_open", "_tokens", "parents")

    def __init__(
        self,
        parents: Iterable[Parent],
        name: str = "",
        attributes: Attributes | None = None,
        kind: str = "INTERNAL",
        links: Sequence[Parent] = (),
    ) -> None:
        self.parents = tuple(parents)
        self._open: list[tuple[int, Any]] = []
        if name and tracer:
            self.parents, self._open = tracer.start(self.parents, name, attributes, kind, links)

    def __enter__(self) -> Self:
        recorded = tuple([parent for parent in self.parents if parent.header.endswith(_ODD)])
        other = self.parents[0] if self.parents and not recorded else None
        self._tokens = sampled.set(recorded), unsampled.set(other)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        sampled.reset(self._tokens[0])
        unsampled.reset(self._tokens[1])
        self.end(error)

    def fail(self, error: BaseException, position: int | None = None) -> None:
        """Records the kind of the error. Its words may quote a grain."""
        kind = error.reason if isinstance(error, Error) else type(error).__name__
        for at, span in self._open:
            if tracer and position in (None, at):
                tracer.fail(span, kind)

    def end(self, error: BaseException | None = None) -> None:
        if error:
            self.fail(error)
        opened, self._open = self._open, []
        for _, span in opened:
            span.end()


def spanned[**P, R](name: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    def decorate(work: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(work)
        def run(*args: P.args, **kwargs: P.kwargs) -> R:
            if parents := sampled.get():
                with Spans(parents, name):
                    return work(*args, **kwargs)
            return work(*args, **kwargs)

        return run

    return decorate


def only(positions: Iterable[int]) -> AbstractContextManager[object]:
    """For work on some of the merged calls, which are numbered anew in that order."""
    parents = sampled.get()
    if not parents:
        return NOTHING
    numbers = {EVERY_CALL: EVERY_CALL} | {old: new for new, old in enumerate(positions)}
    return Spans(p._replace(position=numbers[p.position]) for p in parents if p.position in numbers)


def of_calls(calls: Sequence[Parent | None]) -> AbstractContextManager[object]:
    """For sending the calls that have those parents, merged if they are several."""
    if not (any(calls) or sampled.get() or unsampled.get()):
        return NOTHING
    if len(calls) == 1:
        return Spans(filter(None, calls))
    return Spans(
        parent._replace(position=position)
        for position, parent in enumerate(calls)
        if parent and parent.is_sampled
    )


def headers_at(position: int) -> str:
    """The sampled traces of one of the merged calls, with spaces between them."""
    if not (parents := sampled.get()):
        return ""
    return " ".join(p.header for p in parents if p.position in (position, EVERY_CALL))


def current() -> Parent | None:
    parents = sampled.get()
    return parents[0] if parents else unsampled.get()
