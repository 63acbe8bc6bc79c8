"""What a call passes before the gate, over gRPC or HTTP: telemetry, admission and its deadline."""

import logging
import math
import time
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import NoReturn

from grainmesh_api import callers, channel, deadlines, messages, status
from grainmesh_api.errors import RATE_LIMIT, Error, Overloaded, Unavailable
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_node.access.gate import Gate, Invoke, Stream
from grainmesh_node.telemetry import served
from grainmesh_node.telemetry.served import Context

logger = logging.getLogger(__name__)

MAX_WATCHERS = 512

Status = Callable[[bool], object]
"""Tells how the whole store is doing; with True, also how large it is."""

_QUOTA_PAUSE_S = 0.25
_MAX_MARGIN_S = 0.25
_POLL_S = 0.01


class _Room:
    """Each call has a thread, so a call that finds no room is refused rather than queued."""

    def __init__(self, size: float, what: str) -> None:
        self._size = size
        self._what = what
        self._inside: set[object] = set()

    def enter(self) -> object:
        self._inside.add(ticket := object())
        if len(self._inside) > self._size:
            self.leave(ticket)
            raise Overloaded(f"the server already has {self._size} {self._what}")
        return ticket

    def leave(self, ticket: object) -> None:
        self._inside.remove(ticket)


def _abort(context: Context, method: str, error: Exception) -> NoReturn:
    if not isinstance(error, Error):
        logger.error("%s failed", method, exc_info=error)
        error = Error(f"{method} failed unexpectedly; the server's log has the details")
    served.failed(error)
    code, message, details = status.to_status(error)
    context.set_trailing_metadata(((status.DETAILS_KEY, details),))
    context.abort(code, message)


def _credentials(context: Context, certified: bool) -> callers.Credentials:
    return callers.Credentials(callers.secret_in(context.invocation_metadata()), certified)


def _unary(invoke: Invoke, method: str, room: _Room, certified: bool) -> served.Unary:
    def handle(request: bytes, context: Context) -> bytes:
        try:
            ticket = room.enter()
            try:
                # Stopping a little early lets the caller hear why, instead of only timing out.
                left_s = context.time_remaining()
                deadlines.start(left_s - min(left_s / 8, _MAX_MARGIN_S))
                callers.presented.set(_credentials(context, certified))
                return invoke(method, request)
            finally:
                room.leave(ticket)
        except Exception as error:
            return _abort(context, method, error)

    return served.unary(method, handle)


def _streaming(stream: Stream, method: str, room: _Room, certified: bool) -> served.Streaming:
    def handle(request: bytes, context: Context) -> Iterator[bytes]:
        try:
            ticket = room.enter()
            try:
                deadlines.start(math.inf)
                callers.presented.set(_credentials(context, certified))
                for reply in stream(request):
                    if not context.is_active():
                        return
                    if reply:
                        yield reply
            finally:
                room.leave(ticket)
        except Exception as error:
            _abort(context, method, error)

    return served.streaming(method, handle)


def _stopping() -> Unavailable:
    return Unavailable("the server is stopping", reason="ERR_CLOSED")


class Entrance:
    """`certified` says that every caller has shown the cluster's certificate."""

    def __init__(
        self,
        serve: Invoke,
        streams: dict[str, Stream],
        status: Status,
        gate: Gate,
        max_calls: int,
        certified: bool,
    ) -> None:
        self._serve = serve
        self._streams = {"Watch": self._watch, **streams}
        self.status = status
        self.gate = gate
        self._calls, self._watchers = _Room(max_calls, "calls"), _Room(MAX_WATCHERS, "watchers")
        self._certified = certified
        self._closed = False
        self._answering: set[Context] = set()

    def invoke(self, method: str, request: bytes) -> bytes:
        return self.gate.invoke(self._serve, method, request)

    def pages(self, method: str, request: bytes) -> Iterator[bytes]:
        return self.gate.stream(self._streams[method], method, request)

    def _room(self, method: str) -> _Room:
        return self._watchers if method in channel.WAITING else self._calls

    def handler(self, method: str) -> served.Unary | served.Streaming:
        """For gRPC. The cluster's own calls always find room."""
        room = self._room(method) if method in channel.PUBLIC_METHODS else _Room(math.inf, "")
        if method in self._streams:
            return _streaming(partial(self.pages, method), method, room, self._certified)
        return _unary(partial(self.gate.invoke, self._serve), method, room, self._certified)

    def answer(self, method: str, context: Context, work: Callable[[Entrance], bytes]) -> bytes:
        """For a call in another form, which `work` translates on its way through `invoke`."""
        self._answering.add(context)
        try:
            if self._closed:
                raise _stopping()
            return _unary(lambda *_: work(self), method, self._room(method), False)(b"", context)
        finally:
            self._answering.discard(context)

    def stream(
        self, method: str, context: Context, work: Callable[[Entrance], Iterator[bytes]]
    ) -> Generator[bytes]:
        """The same for `pages`. One thread must read all of it."""
        yield from _streaming(lambda _: work(self), method, self._room(method), False)(b"", context)

    def check_caller(self, method: str, context: Context) -> None:
        """For a request that has not arrived in full, so that a stranger's takes up no memory."""
        deadlines.start(context.time_remaining())
        callers.presented.set(_credentials(context, False))
        self.gate.check_caller(method)

    def _watch(self, serialized: bytes) -> Iterator[bytes]:
        """A page is read only when the last one has been sent, so a slow watcher costs one page."""
        request, first = messages.parse(pb.ChangesRequest, serialized), True
        while not self._closed:
            try:
                reply = self._serve("Changes", request.SerializeToString())
            except Overloaded as error:
                if error.reason != RATE_LIMIT:
                    raise
                time.sleep(_QUOTA_PAUSE_S)  # the node counts each page as a call
                yield b""
                continue
            cursor = pb.ChangesResponse.FromString(reply).cursor
            yield reply if first or cursor != request.cursor else b""
            request.cursor, first = cursor, False
        raise _stopping()

    def close(self) -> None:
        self._closed = True

    def await_answers(self, until: float) -> None:
        """gRPC waits for its own calls, and this for the others."""
        while self._answering and time.monotonic() < until:
            time.sleep(_POLL_S)
