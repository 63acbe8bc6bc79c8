"""Calls a cell: on its least busy healthy replica, and on another if that one fails."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import msgspec
from google.protobuf.message import Message

from grainmesh_api import channel, deadlines
from grainmesh_api.channel import Channel
from grainmesh_api.dialing import Trust
from grainmesh_api.errors import PASSING, RATE_LIMIT, Error, Unavailable
from grainmesh_api.status import OF_ONE_COPY
from grainmesh_api.v1 import cluster_pb2
from grainmesh_node.state import commands
from grainmesh_node.storage.records import encode

_RETRY_FOR_S = 10.0
_MAX_ATTEMPT_S = 600.0
_SHUN_S = 1.0
_PAUSE_S = 0.02


class Link:
    """A channel to a node, and how that node has been doing."""

    def __init__(
        self, address: str, metadata: channel.Metadata = None, trust: Trust | None = None
    ) -> None:
        self.channel = Channel(address, metadata, trust)
        self.calls: set[object] = set()
        self.healthy = True  # until a probe says otherwise
        self.leads = False  # its etcd member does, which saves a hop for each write
        self.foreign = False  # a probe found that the address has passed to another cluster
        self.shunned_until = 0.0
        self.status: cluster_pb2.GetStatusResponse | None = None  # the answer to the last probe

    def invoke(self, method: str, request: bytes) -> bytes:
        if self.foreign:
            cause = f"{self.channel.address} is a node of another cluster"
            raise Unavailable(cause, reason="ERR_UNREACHABLE")
        self.calls.add(ticket := object())
        try:
            return self.channel.invoke(method, request, deadlines.remaining_s(_MAX_ATTEMPT_S))
        except Unavailable as error:
            if error.reason in PASSING and error.reason != "ERR_WRONG_CELL":
                self.shunned_until = time.monotonic() + _SHUN_S
            raise
        finally:
            self.calls.remove(ticket)


def _another_may_answer(method: str, error: Error) -> bool:
    if error.reason in (
        "ERR_WRONG_CELL",
        "ERR_ADOPTING",
        "ERR_AWAY",
        "ERR_PURGE",
        "ERR_NOT_EVERYWHERE",
        RATE_LIMIT,
    ):
        return False
    # Only the replica that embeds a namespace knows that it cannot. The others would wait for it.
    if (method, error.reason) == ("Flush", "ERR_EMBEDDER"):
        return False
    return isinstance(error, Unavailable) or error.reason in OF_ONE_COPY


class CellClient:
    def __init__(self, label: str, links: list[Link]) -> None:
        self.label = label
        self.links = links
        self._turn = itertools.count()

    def invoke(self, method: str, request: bytes, retry_for_s: float = _RETRY_FOR_S) -> bytes:
        """The request must be safe to send twice."""
        give_up_at = time.monotonic() + retry_for_s
        while True:
            failures: list[Error] = []
            for link in self._by_preference(method):
                try:
                    return link.invoke(method, request)
                except Error as error:
                    if not _another_may_answer(method, error):
                        raise
                    failures.append(error)
                if not deadlines.remaining_s():
                    break
            lasting = [
                e for e in failures if e.reason not in PASSING or e.reason == "ERR_OVERLOADED"
            ]
            if lasting:
                raise lasting[0]
            if time.monotonic() >= give_up_at or deadlines.remaining_s() <= _PAUSE_S:
                telling = min(failures, key=lambda error: error.reason != "ERR_NO_QUORUM")
                raise self.unavailable(telling.cause)
            time.sleep(_PAUSE_S)

    def stream(self, method: str, request: Message) -> Iterator[Any]:
        """One attempt, since only the caller knows where to go on. The next tries another link."""
        links = [link for link in self._by_preference(method) if not link.foreign]
        if not links:
            raise self.unavailable("its addresses are those of another cluster's nodes")
        try:
            yield from links[0].channel.stream(method, request)
        except Error as error:
            if _another_may_answer(method, error):
                links[0].shunned_until = time.monotonic() + _SHUN_S
            raise

    def unavailable(self, cause: str) -> Unavailable:
        return Unavailable(f"{self.label} is unavailable: {cause}", reason="ERR_CELL_DOWN")

    def _by_preference(self, method: str) -> list[Link]:
        links, now = self.links, time.monotonic()
        to_leader = method in channel.WRITES
        turn = next(self._turn) % len(links)
        return sorted(
            links[turn:] + links[:turn],
            key=lambda x: (
                not x.healthy,
                x.shunned_until > now,
                len(x.calls),
                to_leader and not x.leads,
            ),
        )

    def ask(self, method: str, request: Message, retry_for_s: float = _RETRY_FOR_S) -> Any:
        reply = self.invoke(method, request.SerializeToString(), retry_for_s)
        return channel.reply_of(method, reply)

    def propose(self, operation: commands.CellOperation, retry_for_s: float = _RETRY_FOR_S) -> Any:
        request = cluster_pb2.ProposeRequest(operation=encode(operation))
        return msgspec.msgpack.decode(self.ask("Propose", request, retry_for_s).result)
