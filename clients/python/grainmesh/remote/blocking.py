"""The connection of the blocking client."""

import time
from collections.abc import Sequence

from grainmesh.remote import policy
from grainmesh.remote.policy import Exchange, Peer
from grainmesh_api.calls import Call
from grainmesh_api.channel import Channel
from grainmesh_api.dialing import Trust
from grainmesh_api.errors import Error
from grainmesh_api.merging import Outcome
from grainmesh_api.telemetry import traces
from grainmesh_consensus.combiner import Combiner


class Connection:
    def __init__(
        self,
        address: str | Sequence[str],
        token: str | None,
        timeout_s: float,
        trust: Trust | None = None,
    ) -> None:
        self._peer = peer = Peer(address, token, timeout_s, trust)
        self._channels = {at: Channel(at, peer.metadata, trust) for at in peer.addresses}
        self._lanes = [
            Combiner(self._send, Exchange.weight, policy.MAX_GROUP_BYTES, policy.LANES)
            for _ in range(2)
        ]

    def call[R](self, call: Call[R]) -> R:
        exchange = Exchange(self._peer, call)
        while True:
            lane = exchange.lane
            outcome = (
                self._send([exchange])[0] if lane is None else self._lanes[lane].submit(exchange)
            )
            if isinstance(outcome, bytes):
                result: R = exchange.read(outcome)
                return result
            time.sleep(exchange.pause_after(outcome))

    def _send(self, group: list[Exchange]) -> list[Outcome]:
        method, request, timeout_s = policy.request_for(group)
        peer, address = self._peer, self._peer.address
        reply: bytes | Error
        try:
            # A lone call is sent by its own thread, and so in its own trace.
            with policy.traces_of(group) if len(group) > 1 else traces.NOTHING:
                reply = (peer.direct or self._channels[address]).invoke(method, request, timeout_s)
        except Error as error:
            reply = error
        return policy.outcomes_of(peer, address, group, reply)

    def close(self) -> None:
        if self._peer.inherited:
            return
        self._peer.close()
        for channel in self._channels.values():
            channel.close()
