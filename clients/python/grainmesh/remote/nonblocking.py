"""The connection of the asyncio client."""

import asyncio
from collections import deque
from functools import cached_property
from typing import Any, TypeVar

import grpc

from grainmesh.remote import policy
from grainmesh.remote.policy import Exchange, Peer
from grainmesh_api import status
from grainmesh_api.calls import Call
from grainmesh_api.errors import Error
from grainmesh_api.merging import Outcome

R = TypeVar("R")


class _Lane:
    def __init__(self) -> None:
        self.queue: deque[tuple[Exchange, asyncio.Future[Outcome]]] = deque()
        self.senders: set[asyncio.Task[None]] = set()


class Connection:
    def __init__(self, address: str, token: str | None, timeout_s: float) -> None:
        self._peer = Peer(address, token, timeout_s)
        self._channel: grpc.aio.Channel | None = None
        self._lanes = [_Lane(), _Lane()]

    @cached_property
    def _methods(self) -> dict[str, Any]:
        """Made at the first call, because a channel belongs to the loop that is running."""
        target = f"dns:///{self._peer.address}"
        self._channel = channel = grpc.aio.insecure_channel(target, policy.CHANNEL_OPTIONS)
        return {name: channel.unary_unary(path) for name, path in policy.PATHS.items()}

    async def call(self, call: Call[R]) -> R:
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
        reply: bytes | Error
        try:
            send = self._methods[method]
            reply = await send(request, timeout=timeout_s, metadata=self._peer.metadata)
        except grpc.RpcError as error:
            reply = status.from_rpc_error(error, self._peer.address)
        except asyncio.CancelledError:  # also what a closing channel does to its calls
            self._peer.check_open()
            raise
        return policy.outcomes_of(self._peer, group, reply)

    async def close(self) -> None:
        self._peer.closed = True
        if self._channel:
            await self._channel.close()


def _next_group(lane: _Lane) -> list[tuple[Exchange, asyncio.Future[Outcome]]]:
    group, room = [], policy.MAX_GROUP_BYTES
    while lane.queue and (room := room - lane.queue[0][0].weight()) >= 0:
        if not (waiting := lane.queue.popleft())[1].cancelled():
            group.append(waiting)
        else:
            room += waiting[0].weight()
    return group
