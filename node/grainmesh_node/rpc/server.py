"""Puts a MemoryService on a port, with health checks and reflection."""

import ipaddress
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from grainmesh_api import limits, status
from grainmesh_api.errors import Error, InvalidArgument, Unavailable
from grainmesh_api.messages import SERVICE

logger = logging.getLogger(__name__)

Invoke = Callable[[str, bytes], bytes]
"""Answers a method's serialized request with its serialized reply, or raises an `Error`."""

_THREADS = 128
_DRAIN_S = 10.0
_OPTIONS = [
    ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
    # Otherwise a second server on the port would start too, and get half of the calls.
    ("grpc.so_reuseport", 0),
]


def loopback_address(host: str, port: int) -> str:
    if not 0 <= port <= 65535:  # gRPC would wrap it around
        raise InvalidArgument(f"must be from 0 to 65535, not {port}", field="port")
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
        if address.is_loopback:
            return f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"
    except ValueError:
        pass
    cause = (
        f"{host} is not a loopback address, and the server has no TLS or tokens to guard another"
    )
    raise InvalidArgument(cause, field="host")


def _handler(invoke: Invoke, name: str) -> Any:
    def handle(request: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            return invoke(name, request)
        except Error as error:
            refusal = error
        except Exception:
            logger.exception("%s failed", name)
            refusal = Error(f"{name} failed unexpectedly; the server's log has the details")
        code, message, details = status.to_status(refusal)
        context.set_trailing_metadata(((status.DETAILS_KEY, details),))
        return context.abort(code, message)

    return grpc.unary_unary_rpc_method_handler(handle)


class Server:
    """Binds at once, so that a busy port is found before the slow part of a start."""

    def __init__(self, host: str, port: int) -> None:
        wanted = loopback_address(host, port)
        self._threads = ThreadPoolExecutor(_THREADS, "grainmesh-rpc")
        self._server = grpc.server(self._threads, options=_OPTIONS)
        self._health = health.HealthServicer()
        self._started = False
        try:
            self.address = loopback_address(host, self._server.add_insecure_port(wanted))
        except RuntimeError:
            cause = f"cannot listen on {wanted}; is the port in use? Choose another with --port"
            raise Unavailable(cause, reason="ERR_PORT") from None

    def start(self, invoke: Invoke) -> None:
        handlers = {method.name: _handler(invoke, method.name) for method in SERVICE.methods}
        self._server.add_registered_method_handlers(SERVICE.full_name, handlers)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        self._health.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
        services = [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(services, self._server)
        self._server.start()
        self._started = True

    def stop(self) -> None:
        """Takes no more calls, and gives those in progress time to finish."""
        self._health.enter_graceful_shutdown()
        if not self._started:  # gRPC gives a port back only when a running server stops
            self._server.start()
            self._started = True
        self._server.stop(_DRAIN_S).wait()
        self._threads.shutdown(wait=False)
