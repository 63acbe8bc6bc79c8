"""What both connections decide alike: the channel's settings, when to retry, and what to merge."""

import copy
import random
import re
import time
from collections.abc import Sequence
from typing import Any

from grainmesh.remote import wire
from grainmesh_api import limits, merging
from grainmesh_api.calls import Call
from grainmesh_api.errors import Error, InvalidArgument, Unavailable
from grainmesh_api.messages import SERVICE

CHANNEL_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),  # a web proxy set in the environment cannot reach our loopback
]
PATHS = {method.name: f"/{SERVICE.full_name}/{method.name}" for method in SERVICE.methods}

LANES = 2  # merged calls in flight, so that one group is on the wire while another is applied
MAX_GROUP_BYTES = limits.MIB
_MAX_MERGED_REQUEST_BYTES = 64 * 1024
_MIN_WEIGHT = MAX_GROUP_BYTES // 256

_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})")
_MAX_TIMEOUT_S = limits.REQUEST_WINDOW_MS / 1000 * 2 / 3
_FIRST_CONTACT_S = 3.0
_PASSING = ("ERR_UNREACHABLE", "ERR_DEADLINE", "ERR_CLOSED")


class Peer:
    """A server, and what the client knows of it."""

    def __init__(self, address: str, token: str | None, timeout_s: float) -> None:
        parts = isinstance(address, str) and _ADDRESS.fullmatch(address)
        if not parts or int(parts[2]) > 65535:  # gRPC would wrap the port around
            raise InvalidArgument(f"must be HOST:PORT, not {address!r:.80}", field="address")
        if not 0 < timeout_s <= _MAX_TIMEOUT_S:
            cause = f"must be above 0 and at most {_MAX_TIMEOUT_S:g} seconds"
            raise InvalidArgument(cause, field="timeout")
        if token is not None and not (token.isascii() and token.isprintable()):
            raise InvalidArgument("must be printable ASCII, with no line break", field="token")
        self.address = address
        self.timeout_s = timeout_s
        self.metadata = (("authorization", f"Bearer {token}"),) if token else None
        self.has_answered = False
        self.closed = False

    def check_open(self) -> None:
        if self.closed:
            raise Unavailable("the client is closed", reason="ERR_CLIENT_CLOSED")


class Exchange:
    """One call, through all of its attempts."""

    __slots__ = ("_backoff_s", "_peer", "_started", "lane", "method", "read", "request")

    def __init__(self, peer: Peer, call: Call[Any]) -> None:
        peer.check_open()
        self.method, request, self.read = wire.encode(call)
        self.request = request.SerializeToString()
        self._peer = peer
        self._started = time.monotonic()
        self._backoff_s = 0.02
        # Reads have a lane of their own, so that they never wait for a sync.
        self.lane: int | None = None
        if len(self.request) <= _MAX_MERGED_REQUEST_BYTES:
            if self.method in merging.WRITES:
                self.lane = 0
            elif self.method in merging.READS:
                self.lane = 1

    def weight(self) -> int:
        return max(len(self.request), _MIN_WEIGHT)

    def time_left_s(self) -> float:
        return self._started + self._peer.timeout_s - time.monotonic()

    def pause_after(self, outcome: Error | None) -> float:
        """How long to wait before the next attempt. Raises the error if there is to be none."""
        if outcome is None:
            self.lane = None
            return 0.0
        self._peer.check_open()
        # A server that has never answered is more likely a wrong address than a restart.
        hopeless = not self._peer.has_answered and (
            time.monotonic() - self._started > _FIRST_CONTACT_S
        )
        if outcome.reason not in _PASSING or hopeless or self.time_left_s() <= self._backoff_s:
            raise outcome
        pause_s = self._backoff_s * random.uniform(0.5, 1)
        self._backoff_s = min(self._backoff_s * 2, 0.25)
        return pause_s


def request_for(group: Sequence[Exchange]) -> tuple[str, bytes, float]:
    """The method, request and timeout that carry one call or several."""
    if len(group) == 1:
        return group[0].method, group[0].request, group[0].time_left_s()
    merged = merging.write_request((exchange.method, exchange.request) for exchange in group)
    return "Merge", merged, min(exchange.time_left_s() for exchange in group)


def outcomes_of(
    peer: Peer, group: Sequence[Exchange], reply: bytes | Error
) -> list[merging.Outcome]:
    if isinstance(reply, Error):
        peer.has_answered |= reply.reason not in _PASSING
        return [copy.copy(reply) for _ in group]
    peer.has_answered = True
    return [reply] if len(group) == 1 else merging.read_reply(reply)
