"""Counts and times the calls that a server answers."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter

import grpc

from grainmesh_api import channel, merging, status
from grainmesh_api.errors import Error
from grainmesh_api.telemetry import metrics

Unary = Callable[[bytes, grpc.ServicerContext], bytes]
Streaming = Callable[[bytes, grpc.ServicerContext], Iterator[bytes]]

_MERGEABLE = merging.READS | merging.WRITES


class _Call(threading.local):
    error: Error | None = None
    parts: tuple[Sequence[merging.Request], Sequence[merging.Outcome]] | None = None


_call = _Call()
_in_progress: set[object] = set()


def in_progress() -> int:
    return len(_in_progress)


def failed(error: Error) -> None:
    """Tells how the call that this thread serves is ending."""
    _call.error = error


def merged(requests: Sequence[merging.Request], outcomes: Sequence[merging.Outcome]) -> None:
    """Has a Merge counted as the calls in it, by what `outcomes` holds when it ends."""
    _call.parts = requests, outcomes


def unary(method: str, handle: Unary) -> Unary:
    if method not in channel.PUBLIC_METHODS:
        return handle

    def observed(request: bytes, context: grpc.ServicerContext) -> bytes:
        started = perf_counter()
        _in_progress.add(context)
        try:
            return handle(request, context)
        finally:
            _in_progress.discard(context)
            _count(method, perf_counter() - started)

    return observed


def streaming(method: str, handle: Streaming) -> Streaming:
    if method not in channel.PUBLIC_METHODS:
        return handle

    def observed(request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        started = perf_counter()
        _in_progress.add(context)
        try:
            yield from handle(request, context)
        finally:
            _in_progress.discard(context)
            _count(method, perf_counter() - started)

    return observed


def _count(method: str, seconds: float) -> None:
    error, parts = _call.error, _call.parts
    if error is None and parts is None:
        _record(method, None, seconds, 1)
        return
    _call.error = _call.parts = None
    if parts is None:
        _record(method, error, seconds, 1)
        return
    alike: Counter[str] = Counter()
    for (name, _), outcome in zip(*parts, strict=True):
        name = name if name in _MERGEABLE else method  # a caller can send any name
        if isinstance(outcome, Error):
            _record(name, outcome, seconds, 1)
        else:
            alike[name] += 1
    for name, times in alike.items():
        _record(name, error, seconds, times)


def _record(method: str, error: Error | None, seconds: float, times: int) -> None:
    metrics.CALL_DURATION.record((method,), seconds, times)
    metrics.CALLS.counts[method, status.code_of(error).name if error else "OK"] += times
    if error:
        metrics.ERRORS.counts[method, error.reason] += times
