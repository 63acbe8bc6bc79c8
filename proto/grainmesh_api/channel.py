"""A gRPC channel to a router or a node, which speaks in bytes and raises our errors."""

from collections.abc import Iterator
from typing import Any

import grpc
from google.protobuf import message_factory
from google.protobuf.message import Message

from grainmesh_api import callers, limits, mirror, status
from grainmesh_api.dialing import Dialer, Trust
from grainmesh_api.errors import UNCONNECTED, Error, Unavailable
from grainmesh_api.telemetry import propagation
from grainmesh_api.v1 import backup_pb2, cluster_pb2, service_pb2

PUBLIC_SERVICES = (
    service_pb2.DESCRIPTOR.services_by_name["MemoryService"],
    *mirror.SERVICES,
    backup_pb2.DESCRIPTOR.services_by_name["BackupService"],
)
SERVICES = (*PUBLIC_SERVICES, cluster_pb2.DESCRIPTOR.services_by_name["ClusterService"])
PUBLIC_METHODS = {method.name for service in PUBLIC_SERVICES for method in service.methods}
_METHODS: dict[str, Any] = {method.name: method for s in SERVICES for method in s.methods}
WRITES = {name for name, m in _METHODS.items() if "request_id" in m.input_type.fields_by_name}
WAITING = ("Watch", "Changes", "GetBallot")  # these mostly wait, and so are bounded apart
PATHS = {name: f"/{m.containing_service.full_name}/{name}" for name, m in _METHODS.items()}

OPTIONS = [
    ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.min_reconnect_backoff_ms", 2000),  # despite its name, the time allowed to connect
    # gRPC's core answers pings without the GIL, so they tell a frozen peer from a busy one.
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 2000),
    ("grpc.http2.ping_timeout_ms", 2000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.dns_min_time_between_resolutions_ms", 500),  # a peer may come back on another IP
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),  # a web proxy set in the environment cannot reach our loopback
]

Metadata = tuple[tuple[str, str], ...] | None


def reply_of(method: str, serialized: bytes) -> Any:
    return message_factory.GetMessageClass(_METHODS[method].output_type).FromString(serialized)


class Channel:
    def __init__(self, address: str, metadata: Metadata = None, trust: Trust | None = None) -> None:
        self.address = address
        self._metadata = metadata
        self._dialer = Dialer(address, OPTIONS, trust, has_token=bool(metadata))
        self._open()

    def _open(self) -> None:
        self._channel = self._dialer.open()
        self._unary: dict[str, grpc.UnaryUnaryMultiCallable[bytes, bytes]] = {
            name: self._channel.unary_unary(path, _registered_method=True)
            for name, path in PATHS.items()
        }

    def _headers(self) -> Metadata:
        return (self._metadata or callers.forwarded()) if self._dialer.may_carry_tokens else None

    def _failure(self, cause: grpc.RpcError) -> Error:
        error = status.from_rpc_error(cause, self.address)
        if error.reason in UNCONNECTED and self._dialer.has_news():
            self._open()
        return error

    def invoke(self, method: str, request: bytes, timeout_s: float) -> bytes:
        request, metadata = propagation.outgoing(method, request, self._headers())
        try:
            return self._unary[method](request, timeout_s, metadata)
        except grpc.RpcError as error:
            raise self._failure(error) from None
        except ValueError:  # what gRPC raises on a closed channel
            raise Unavailable(
                f"the channel to {self.address} is closed", reason="ERR_CLOSED"
            ) from None

    def ask(self, method: str, request: Message, timeout_s: float) -> Any:
        return reply_of(method, self.invoke(method, request.SerializeToString(), timeout_s))

    def get_status(self, timeout_s: float, sizes: bool = False) -> cluster_pb2.GetStatusResponse:
        request = cluster_pb2.GetStatusRequest(sizes=sizes)
        answer: cluster_pb2.GetStatusResponse = self.ask("GetStatus", request, timeout_s)
        return answer

    def stream(self, method: str, request: Message) -> Iterator[Any]:
        call: Any = self._channel.unary_stream(PATHS[method])
        replies = call(request.SerializeToString(), metadata=self._headers())
        try:
            for reply in replies:
                yield reply_of(method, reply)
        except grpc.RpcError as error:
            raise self._failure(error) from None
        finally:
            replies.cancel()

    def close(self) -> None:
        self._dialer.close()
