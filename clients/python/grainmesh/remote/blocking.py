"""The connection of the blocking client."""

import time
from typing import TypeVar

import grpc

from grainmesh.remote import policy
from grainmesh.remote.policy import Exchange, Peer
from grainmesh_api import status
from grainmesh_api.calls import Call
from grainmesh_api.errors import Error
from grainmesh_api.merging import Outcome
from grainmesh_consensus.combiner import Combiner

R = TypeVar("R")


class Connection:
    def __init__(self, address: str, token: str | None, timeout_s: float) -> None:
        self._peer = Peer(address, token, timeout_s)
        self._channel = grpc.insecure_channel(f"dns:///{address}", policy.CHANNEL_OPTIONS)
        self._methods: dict[str, grpc.UnaryUnaryMultiCallable[bytes, bytes]] = {
            name: self._channel.unary_unary(path) for name, path in policy.PATHS.items()
        }
        self._lanes = [
            Combiner(self._send, Exchange.weight, policy.MAX_GROUP_BYTES, policy.LANES)
            for _ in range(2)
        ]

    def call(self, call: Call[R]) -> R:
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
        reply: bytes | Error
        try:
            reply = self._methods[method](request, timeout_s, self._peer.metadata)
        except grpc.RpcError as error:
            reply = status.from_rpc_error(error, self._peer.address)
        except ValueError:  # what gRPC raises on a closed channel
            self._peer.check_open()
            raise
        return policy.outcomes_of(self._peer, group, reply)

    def close(self) -> None:
        self._peer.closed = True
        self._channel.close()
