"""Counts, times, traces and logs the calls that a server answers."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import Any, NoReturn, Protocol

import grpc
import msgspec

from grainmesh_api import channel, merging, status
from grainmesh_api.errors import Error
from grainmesh_api.telemetry import exporters, propagation, traces
from grainmesh_api.telemetry.counting import count
from grainmesh_api.telemetry.metrics import CALL_DURATION
from grainmesh_api.telemetry.traces import DECLINED, ROOT, Parent, Spans

logger = logging.getLogger(__name__)


class Context(Protocol):
    """What a server uses of gRPC's ServicerContext, so that a call may come another way too."""

    def invocation_metadata(self) -> Any: ...

    def time_remaining(self) -> float: ...

    def is_active(self) -> bool: ...

    def set_trailing_metadata(self, metadata: Any, /) -> None: ...

    def abort(self, code: grpc.StatusCode, details: str, /) -> NoReturn: ...


Unary = Callable[[bytes, Context], bytes]
Streaming = Callable[[bytes, Context], Iterator[bytes]]

_NO_ERRORS = frozenset((bytes, type(None)))


class _Ending(msgspec.Struct):
    awaits_parts: bool = False
    error: Error | None = None
    parts: tuple[Sequence[merging.Request], Sequence[merging.Outcome]] | None = None


class _Call(threading.local):
    ending: _Ending | None = None


_call = _Call()
_in_progress: set[object] = set()


def in_progress() -> int:
    return len(_in_progress)


def failed(error: Error) -> None:
    """Tells how the call that this thread serves is ending."""
    if ending := _call.ending:
        ending.error = error


def merged(requests: Sequence[merging.Request], outcomes: Sequence[merging.Outcome]) -> None:
    """Has a Merge counted as the calls in it, by what `outcomes` holds when it ends.

    The first to tell sees all of them, and later ones only those that were let through.
    """
    if (ending := _call.ending) and ending.awaits_parts:
        ending.awaits_parts, ending.parts = False, (requests, outcomes)


def _is_observed(method: str) -> bool:
    return method in channel.PUBLIC_METHODS and not exporters.disabled()


def unary(method: str, handle: Unary) -> Unary:
    if not _is_observed(method):
        return handle

    succeeded, is_merge = (method, "OK"), method == "Merge"

    def observed(request: bytes, context: Context) -> bytes:
        started = perf_counter()
        parents = propagation.incoming(method, request, context.invocation_metadata())
        parent = parents[0]
        spans = None if parent is DECLINED else _spans(method, parents)
        # With a tracer, a call in no trace is passed on as declined anyway.
        if not (spans or parent is ROOT or (parent is DECLINED and traces.tracer)):
            passed_on = traces.unsampled.set(parent)
        else:
            passed_on = None
        ending = _call.ending = _Ending(is_merge)
        _in_progress.add(context)
        try:
            if spans:
                spans.__enter__()
            return handle(request, context)
        finally:
            _in_progress.discard(context)
            if spans or ending.error or ending.parts or logger.isEnabledFor(logging.DEBUG):
                _finish(method, spans, ending, perf_counter() - started)
            else:
                CALL_DURATION.record(succeeded, perf_counter() - started)
            if spans:
                spans.__exit__(None, None, None)
            elif passed_on:
                traces.unsampled.reset(passed_on)
            _call.ending = None

    return observed


def streaming(method: str, handle: Streaming) -> Streaming:
    """A stream has one span, and none for each of its pages, since it may never end."""
    if not _is_observed(method):
        return handle

    def observed(request: bytes, context: Context) -> Iterator[bytes]:
        started = perf_counter()
        spans = _spans(method, propagation.incoming(method, request, context.invocation_metadata()))
        ending = _call.ending = _Ending()
        _in_progress.add(context)
        try:
            yield from handle(request, context)
        finally:
            _in_progress.discard(context)
            _finish(method, spans, ending, perf_counter() - started)
            if spans:
                spans.end()
            if _call.ending is ending:  # a dropped stream may be closed by any thread
                _call.ending = None

    return observed


def _spans(method: str, parents: list[Parent]) -> Spans | None:
    tracer = traces.tracer
    if not (tracer.may_sample(parents[0]) if tracer else parents[0].is_sampled):
        return None
    name = channel.PATHS[method].removeprefix("/")
    return Spans(parents, name, {"rpc.system.name": "grpc", "rpc.method": name}, "SERVER")


def _finish(method: str, spans: Spans | None, ending: _Ending, seconds: float) -> None:
    error, parts = ending.error, ending.parts
    ending.error = None  # its traceback leads back here
    if error and spans:
        spans.fail(error)
    if parts is None:
        _record(method, error, seconds, 1)
        return
    requests, outcomes = parts
    names = [name for name, _ in requests]
    if not _NO_ERRORS.issuperset(map(type, outcomes)):
        for position in reversed(range(len(names))):
            if isinstance(outcome := outcomes[position], Error):
                _record(_known(names.pop(position)), outcome, seconds, 1)
                if spans:
                    spans.fail(outcome, position)
    for name in set(names):
        _record(_known(name), error, seconds, names.count(name))


def _known(name: str) -> str:
    return name if name in merging.METHODS else "Merge"  # a caller can send any name


def _record(method: str, error: Error | None, seconds: float, times: int) -> None:
    count(method, error, seconds, times)
    if logger.isEnabledFor(level := logging.INFO if error else logging.DEBUG):
        code = status.code_of(error).name if error else "OK"
        fields = {"method": method, "code": code, "calls": times, "ms": round(seconds * 1e3, 3)}
        fields |= {"reason": error.reason} if error else {}
        logger.log(level, "%s was answered with %s", method, code, extra={"fields": fields})
