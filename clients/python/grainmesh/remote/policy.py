"""What both connections decide alike: which server to use, when to retry, and what to merge."""

import copy
import os
import random
import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from grainmesh.remote import wire
from grainmesh_api import addresses, callers, limits, merging
from grainmesh_api.calls import Call
from grainmesh_api.dialing import Trust
from grainmesh_api.errors import (
    PASSING,
    RATE_LIMIT,
    UNCONNECTED,
    Error,
    InvalidArgument,
    Unavailable,
)
from grainmesh_api.status import OF_ONE_COPY
from grainmesh_api.telemetry import traces

if TYPE_CHECKING:
    from grainmesh.remote.direct import Direct

LANES = 2  # merged calls in flight, so that one group is on the wire while another is applied
MAX_GROUP_BYTES = limits.MIB
_MAX_MERGED_REQUEST_BYTES = 64 * 1024
_MIN_WEIGHT = MAX_GROUP_BYTES // 256

_MAX_TIMEOUT_S = limits.REQUEST_WINDOW_MS / 1000 * 2 / 3
_FIRST_CONTACT_S = 3.0
# A group that takes longer is split up, so that a cell in trouble holds up only its own calls.
_GROUP_PATIENCE_S = 2.0
_OF_THE_SERVER = (*UNCONNECTED, "ERR_DEADLINE", "ERR_CLOSED")
_ONLY_NODES_SAY = ("ERR_WRONG_CELL", "ERR_NO_QUORUM")


class Peer:
    """The servers that were named, which of them is in use, and what the client knows of them."""

    def __init__(
        self, address: str | Sequence[str], token: str | None, timeout_s: float, trust: Trust | None
    ) -> None:
        self.trust = trust
        self.addresses = addresses.parse_list(address)
        if not 0 < timeout_s <= _MAX_TIMEOUT_S:
            cause = f"must be above 0 and at most {_MAX_TIMEOUT_S:g} seconds"
            raise InvalidArgument(cause, field="timeout")
        if token is not None and not (token.isascii() and token.isprintable()):
            raise InvalidArgument("must be printable ASCII, with no line break", field="token")
        self.address = random.choice(self.addresses)  # so that clients spread over routers
        self.timeout_s = timeout_s
        self.metadata = callers.metadata_of(token) if token else None
        self.has_answered = False
        self.closed = False
        self._pid = os.getpid()
        self.direct: Direct | None = None
        self._lock = threading.Lock()

    @property
    def inherited(self) -> bool:
        return os.getpid() != self._pid

    def check_open(self) -> None:
        if self.inherited:
            cause = "a gRPC client does not survive a fork; call grainmesh.connect in each process"
            raise Unavailable(cause, reason="ERR_FORKED")
        if self.closed:
            raise Unavailable("the client is closed", reason="ERR_CLIENT_CLOSED")

    def learn(self, address: str, error: Error) -> None:
        """Leaves a server that failed, and does its own routing once it meets a node."""
        self.has_answered |= error.reason not in _OF_THE_SERVER
        with self._lock:
            if error.reason in _ONLY_NODES_SAY and not (self.direct or self.closed):
                from grainmesh.remote.direct import Direct

                self.direct = Direct(self.addresses, self.metadata, self.trust)
            elif error.reason in (*PASSING, *OF_ONE_COPY) and address == self.address:
                following = self.addresses.index(address) + 1
                self.address = self.addresses[following % len(self.addresses)]

    def close(self) -> None:
        with self._lock:
            self.closed = True
        if self.direct:
            self.direct.close()


class Exchange:
    """One call, through all of its attempts."""

    __slots__ = (
        "_backoff_s",
        "_peer",
        "_spare_copies",
        "_started",
        "_telling",
        "lane",
        "method",
        "read",
        "request",
        "trace",
    )

    def __init__(self, peer: Peer, call: Call[Any]) -> None:
        peer.check_open()
        self.method, request, self.read = wire.encode(call)
        self.request = request.SerializeToString()
        # Another thread or task may send it.
        self.trace = traces.current() if traces.tracer else None
        self._peer = peer
        self._started = time.monotonic()
        self._backoff_s = 0.02
        self._spare_copies = len(peer.addresses) if len(peer.addresses) > 1 else 0
        self._telling: Error | None = None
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
        self.lane = None
        if outcome is None:
            return 0.0
        self._peer.check_open()
        # A server that has never answered is more likely a wrong address than a restart.
        hopeless = not self._peer.has_answered and (
            time.monotonic() - self._started > _FIRST_CONTACT_S
        )
        # A last attempt that is cut short says less than the one before it.
        if outcome.reason != "ERR_DEADLINE" or self._telling is None:
            self._telling = outcome
        passing = outcome.reason in PASSING
        if outcome.reason in OF_ONE_COPY and self._spare_copies:
            self._spare_copies -= 1
            passing = True
        asked_s = 0.0
        if outcome.reason == RATE_LIMIT:
            passing, asked_s = True, int(outcome.metadata.get("retry_after_ms", 0)) / 1000
        if not passing or hopeless or self.time_left_s() <= asked_s + self._backoff_s:
            raise self._telling
        pause_s = asked_s + self._backoff_s * random.uniform(0.5, 1)
        self._backoff_s = min(self._backoff_s * 2, 0.25)
        return pause_s


def request_for(group: Sequence[Exchange]) -> tuple[str, bytes, float]:
    """The method, request and timeout that carry one call or several."""
    timeout_s = min(exchange.time_left_s() for exchange in group)
    if group[0].lane is not None:
        timeout_s = min(timeout_s, _GROUP_PATIENCE_S)
    if len(group) == 1:
        return group[0].method, group[0].request, timeout_s
    merged = merging.write_request((exchange.method, exchange.request) for exchange in group)
    return "Merge", merged, timeout_s


def traces_of(group: Sequence[Exchange]) -> AbstractContextManager[object]:
    """Whoever sends a group does so in the traces of all of its calls, and no other."""
    if traces.tracer is None:
        return traces.NOTHING
    return traces.of_calls([exchange.trace for exchange in group])


def outcomes_of(
    peer: Peer, address: str, group: Sequence[Exchange], reply: bytes | Error
) -> list[merging.Outcome]:
    if isinstance(reply, Error):
        peer.learn(address, reply)
        return [copy.copy(reply) for _ in group]
    peer.has_answered = True
    return [reply] if len(group) == 1 else merging.read_reply(reply)
