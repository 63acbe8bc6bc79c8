"""Puts the services on a port, with admission control, health checks and reflection."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NoReturn

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from grainmesh_api import callers, channel, deadlines, limits, messages, status
from grainmesh_api.addresses import Address
from grainmesh_api.errors import RATE_LIMIT, Error, InvalidArgument, Overloaded, Unavailable
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_node.access.gate import Gate, Invoke, Stream
from grainmesh_node.rpc.guard import UNGUARDED, Guard
from grainmesh_node.telemetry import served

logger = logging.getLogger(__name__)

Beside = Callable[["Server"], AbstractContextManager[object]]
"""What runs beside a server, such as its HTTP port, from before it starts until it has stopped."""

DEFAULT_MAX_CALLS = 256
MAX_WATCHERS = 512

_PUBLIC_NAMES = [service.full_name for service in channel.PUBLIC_SERVICES]
_SPARE_THREADS = 64  # for the cluster's own calls, for health checks, and for refusing
_DRAIN_S = 10.0
_SIGNAL_POLL_S = 0.1
_QUOTA_PAUSE_S = 0.25
_MAX_MARGIN_S = 0.25
_OPTIONS = [
    ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
    # Otherwise a second server on the port would start too, and get half of the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.max_ping_strikes", 0),  # our clients ping each second while they wait
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
]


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


def _abort(context: grpc.ServicerContext, method: str, error: Exception) -> NoReturn:
    if not isinstance(error, Error):
        logger.error("%s failed", method, exc_info=error)
        error = Error(f"{method} failed unexpectedly; the server's log has the details")
    served.failed(error)
    code, message, details = status.to_status(error)
    context.set_trailing_metadata(((status.DETAILS_KEY, details),))
    context.abort(code, message)


def _credentials(context: grpc.ServicerContext, certified: bool) -> callers.Credentials:
    return callers.Credentials(callers.secret_in(context.invocation_metadata()), certified)


def _unary(invoke: Invoke, method: str, room: _Room, certified: bool) -> Any:
    def handle(request: bytes, context: grpc.ServicerContext) -> bytes:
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

    return grpc.unary_unary_rpc_method_handler(served.unary(method, handle))


def _streaming(stream: Stream, method: str, room: _Room, certified: bool) -> Any:
    def handle(request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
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

    return grpc.unary_stream_rpc_method_handler(served.streaming(method, handle))


def _no_checkpoints(_request: bytes) -> Iterator[bytes]:
    raise InvalidArgument("only a node of a cluster sends checkpoints")


def _no_backups(_request: bytes) -> Iterator[bytes]:
    raise InvalidArgument("this server sends no backups")


class Server:
    """Binds at once, so that a busy port is found before the slow part of a start."""

    def __init__(
        self, host: str, port: int, max_calls: int = DEFAULT_MAX_CALLS, guard: Guard = UNGUARDED
    ) -> None:
        if not 0 <= port <= 65535:  # gRPC would wrap it around
            raise InvalidArgument(f"must be from 0 to 65535, not {port}", field="port")
        wanted = guard.bound(Address(host, port))
        self.asked_port = port
        self.tls = guard.tls
        self.mutual = bool(self.tls and self.tls.mutual)  # every caller has shown a certificate
        self._max_calls = max_calls
        threads = max_calls + MAX_WATCHERS + _SPARE_THREADS
        self._threads = ThreadPoolExecutor(threads, "grainmesh-rpc")
        self._server = grpc.server(self._threads, options=_OPTIONS, maximum_concurrent_rpcs=threads)
        self._health = health.HealthServicer()
        self._serving: bool | None = None
        self._started = self._draining = self._stopping = False
        try:
            if self.tls:
                port = self._server.add_secure_port(str(wanted), self.tls.server_credentials())
            else:
                port = self._server.add_insecure_port(str(wanted))
        except RuntimeError:
            cause = f"cannot listen on {wanted}; is the port in use? Choose another with --port"
            raise Unavailable(cause, reason="ERR_PORT") from None
        self.address = str(Address(wanted.host, port))

    def start(
        self,
        invoke: Invoke,
        read_checkpoint: Stream = _no_checkpoints,
        *,
        gate: Gate,
        read_backup: Stream = _no_backups,
        serving: bool = True,
    ) -> None:
        calls, watchers = _Room(self._max_calls, "calls"), _Room(MAX_WATCHERS, "watchers")
        streams: dict[str, Stream] = {
            "Watch": lambda request: self._watch(invoke, request),
            "ReadCheckpoint": read_checkpoint,
            "ReadBackup": read_backup,
        }
        for service in channel.SERVICES:
            handlers = {}
            for name in service.methods_by_name:
                room = watchers if name in channel.WAITING else calls
                room = room if service in channel.PUBLIC_SERVICES else _Room(math.inf, "")
                stream = streams.get(name)
                handlers[name] = (
                    _streaming(partial(gate.stream, stream, name), name, room, self.mutual)
                    if stream
                    else _unary(partial(gate.invoke, invoke), name, room, self.mutual)
                )
            self._server.add_registered_method_handlers(service.full_name, handlers)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        self.report(serving)
        public = [*_PUBLIC_NAMES, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(public, self._server)
        self._server.start()
        self._started = True

    def _watch(self, invoke: Invoke, serialized: bytes) -> Iterator[bytes]:
        """A page is read only when the last one has been sent, so a slow watcher costs one page."""
        request, first = messages.parse(pb.ChangesRequest, serialized), True
        while not self._stopping:
            try:
                reply = invoke("Changes", request.SerializeToString())
            except Overloaded as error:
                if error.reason != RATE_LIMIT:
                    raise
                time.sleep(_QUOTA_PAUSE_S)  # the node counts each page as a call
                yield b""
                continue
            cursor = pb.ChangesResponse.FromString(reply).cursor
            yield reply if first or cursor != request.cursor else b""
            request.cursor, first = cursor, False
        raise Unavailable("the server is stopping", reason="ERR_CLOSED")

    def report(self, serving: bool) -> None:
        if serving != self._serving:
            self._serving = serving
            states = health_pb2.HealthCheckResponse
            for service in ("", *_PUBLIC_NAMES):
                self._health.set(service, states.SERVING if serving else states.NOT_SERVING)

    @property
    def ready(self) -> bool:
        return bool(self._serving) and not (self._draining or self._stopping)

    def drain(self, delay_s: float) -> None:
        """Says that it is not ready, and goes on serving while balancers and routers learn that."""
        self._draining = True
        self._health.enter_graceful_shutdown()
        end = time.monotonic() + delay_s
        while (left_s := end - time.monotonic()) > 0:
            time.sleep(min(left_s, _SIGNAL_POLL_S))  # so that a second signal ends the wait

    def stop(self) -> None:
        """Takes no more calls, and gives those in progress time to finish."""
        self._stopping = True
        self._health.enter_graceful_shutdown()
        if not self._started:  # gRPC gives a port back only when a running server stops
            self._server.start()
            self._started = True
        self._server.stop(_DRAIN_S).wait()
        self._threads.shutdown(wait=False)
