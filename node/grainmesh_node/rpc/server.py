"""Puts the services on a port, with health checks and reflection."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from grainmesh_api import channel, limits, stopping
from grainmesh_api.addresses import Address
from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_node.access.gate import Gate, Invoke, Stream
from grainmesh_node.rpc.entrance import MAX_WATCHERS, Entrance, Status
from grainmesh_node.rpc.guard import UNGUARDED, Guard

Beside = Callable[["Server"], AbstractContextManager[object]]
"""What runs beside a server, such as its HTTP port, from before it starts until it has stopped."""

DEFAULT_MAX_CALLS = 256

_PUBLIC_NAMES = [service.full_name for service in channel.PUBLIC_SERVICES]
_SPARE_THREADS = 64  # for the cluster's own calls, for health checks, and for refusing
_DRAIN_S = 10.0
_SIGNAL_POLL_S = 0.1
_OPTIONS = [
    ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
    # Otherwise a second server on the port would start too, and get half of the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.max_ping_strikes", 0),  # our clients ping each second while they wait
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
]


def _no_checkpoints(_request: bytes) -> Iterator[bytes]:
    raise InvalidArgument("only a node of a cluster sends checkpoints")


def _no_backups(_request: bytes) -> Iterator[bytes]:
    raise InvalidArgument("this server sends no backups")


def _no_status(_sizes: bool) -> object:
    raise InvalidArgument("ask a router how the cluster is doing")


def _handler(entrance: Entrance, method: Any) -> Any:
    handle: Any = entrance.handler(method.name)
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(handle)
    return grpc.unary_unary_rpc_method_handler(handle)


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
        self._entrance: Entrance | None = None
        self.max_threads = threads = max_calls + MAX_WATCHERS + _SPARE_THREADS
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
        status: Status = _no_status,
        serving: bool = True,
    ) -> None:
        streams = {"ReadCheckpoint": read_checkpoint, "ReadBackup": read_backup}
        entrance = Entrance(invoke, streams, status, gate, self._max_calls, self.mutual)
        self._entrance = entrance
        for service in channel.SERVICES:
            handlers = {method.name: _handler(entrance, method) for method in service.methods}
            self._server.add_registered_method_handlers(service.full_name, handlers)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        self.report(serving)
        public = [*_PUBLIC_NAMES, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(public, self._server)
        self._server.start()
        self._started = True

    @property
    def entrance(self) -> Entrance:
        if self._entrance is None:
            raise Unavailable("the server is starting", reason="ERR_NOT_READY")
        return self._entrance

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
        while (left_s := end - time.monotonic()) > 0 and not stopping.is_hurried():
            time.sleep(min(left_s, _SIGNAL_POLL_S))

    def stop(self) -> None:
        """Takes no more calls, and gives those in progress time to finish."""
        self._stopping = True
        self._health.enter_graceful_shutdown()
        if not self._started:  # gRPC gives a port back only when a running server stops
            self._server.start()
            self._started = True
        until = time.monotonic() + _DRAIN_S
        stopped = self._server.stop(_DRAIN_S)
        if self._entrance:
            self._entrance.close()
            self._entrance.await_answers(until)
        stopped.wait()
        self._threads.shutdown(wait=False)
