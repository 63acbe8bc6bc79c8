"""The connection of the asyncio client."""

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

import grpc

from grainmesh.remote import policy
from grainmesh.remote.policy import Exchange, Peer
from grainmesh_api import channel, status
from grainmesh_api.calls import Call
from grainmesh_api.dialing import Dialer, Trust
from grainmesh_api.errors import UNCONNECTED, Error, Unavailable
from grainmesh_api.merging import Outcome
from grainmesh_api.telemetry import propagation


class _Lane:
    def __init__(self) -> None:
        self.queue: deque[tuple[Exchange, asyncio.Future[Outcome]]] = deque()
        self.senders: set[asyncio.Task[None]] = set()


class Connection:
    def __init__(
        self,
        address: str | Sequence[str],
        token: str | None,
        timeout_s: float,
        trust: Trust | None = None,
    ) -> None:
        self._peer = Peer(address, token, timeout_s, trust)
        self._dialers = {
            at: Dialer(at, channel.OPTIONS, trust, has_token=bool(token))
            for at in self._peer.addresses
        }
        self._methods: dict[str, dict[str, Any]] = {}
        self._lanes = [_Lane(), _Lane()]
        self._loop: asyncio.AbstractEventLoop | None = None
        # The loop's own pool has a few threads, which a few watchers would use up.
        self._threads = ThreadPoolExecutor(256, "grainmesh-direct")

    def _open(self, address: str) -> dict[str, Any]:
        """Not before the first call, because a channel belongs to the loop that is running."""
        opened = self._dialers[address].open(grpc.aio)
        self._methods[address] = {
            name: opened.unary_unary(at) for name, at in channel.PATHS.items()
        }
        return self._methods[address]

    async def call[R](self, call: Call[R]) -> R:
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is not asyncio.get_running_loop():
            cause = "this client belongs to the event loop that first used it; connect in each loop"
            raise Unavailable(cause, reason="ERR_OTHER_LOOP")
        exchange = Exchange(self._peer, call)
        while True:
            if exchange.lane is None:
                (outcome,) = await self._send([exchange])
            else:
                outcome = await self._enqueue(self._lanes[exchange.lane], exchange)
            if isinstance(outcome, bytes):
                result: R = exchange.read(outcome)
                return result
            await asyncio.sleep(exchange.pause_after(outcome))

    def _enqueue(self, lane: _Lane, exchange: Exchange) -> asyncio.Future[Outcome]:
        """A task of the lane's own sends the group, so cancelling one call leaves the others."""
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        lane.queue.append((exchange, future))
        if len(lane.senders) < policy.LANES:
            lane.senders.add(asyncio.create_task(self._drain(lane)))
        return future

    async def _drain(self, lane: _Lane) -> None:
        try:
            while group := _next_group(lane):
                try:
                    outcomes = await self._send([exchange for exchange, _ in group])
                except BaseException as error:
                    for _, future in group:
                        if not future.done():
                            is_failure = isinstance(error, Exception)
                            future.set_exception(error) if is_failure else future.cancel()
                    if not isinstance(error, Exception):
                        raise
                    continue
                for (_, future), outcome in zip(group, outcomes, strict=True):
                    if not future.done():
                        future.set_result(outcome)
        finally:
            lane.senders.discard(asyncio.current_task())

    async def _send(self, group: list[Exchange]) -> list[Outcome]:
        self._peer.check_open()
        method, request, timeout_s = policy.request_for(group)
        peer, address = self._peer, self._peer.address
        reply: bytes | Error
        try:
            if peer.direct:
                with policy.traces_of(group):
                    run = copy_context().run
                sent = self._threads.submit(run, peer.direct.invoke, method, request, timeout_s)
                reply = await asyncio.wrap_future(sent)
            else:
                send = (self._methods.get(address) or self._open(address))[method]
                with policy.traces_of(group):
                    request, metadata = propagation.outgoing(method, request, peer.metadata)
                reply = await send(request, timeout=timeout_s, metadata=metadata)
        except grpc.RpcError as error:
            reply = status.from_rpc_error(error, address)
            if (
                reply.reason in UNCONNECTED
                and self._dialers[address].has_news()
                and not peer.closed
            ):
                self._open(address)
        except asyncio.CancelledError:  # also what a closing channel does to its calls
            peer.check_open()
            raise
        return policy.outcomes_of(peer, address, group, reply)

    async def close(self) -> None:
        await asyncio.to_thread(self._peer.close)
        self._threads.shutdown(wait=False)
        for opened in [opened for dialer in self._dialers.values() for opened in dialer.opened]:
            await opened.close()


def _next_group(lane: _Lane) -> list[tuple[Exchange, asyncio.Future[Outcome]]]:
    group, room = [], policy.MAX_GROUP_BYTES
    while lane.queue and (room := room - lane.queue[0][0].weight()) >= 0:
        if not (waiting := lane.queue.popleft())[1].cancelled():
            group.append(waiting)
        else:
            room += waiting[0].weight()
    return group
