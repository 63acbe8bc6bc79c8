"""Where the tools' calls go, and with whose token."""

import weakref
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Protocol

from grainmesh import telemetry
from grainmesh.client import DEFAULT_TIMEOUT_S
from grainmesh.remote.blocking import Connection
from grainmesh_api.calls import Call
from grainmesh_api.dialing import Trust

Send = Callable[[Call[Any]], Any]

_MAX_CONNECTIONS = 128


class Store(Protocol):
    def open(self) -> None:
        """Does the slow part of a start, and raises what is wrong with the options."""

    def call[R](self, call: Call[R], secret: str | None) -> R:
        """`secret` is what a caller over HTTP presented, even if empty, and None over stdio."""

    def close(self) -> None: ...


class _Lease:
    """Closes its connection once it has left the cache and its last call has ended."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        weakref.finalize(self, connection.close)


class Remote:
    """A server or a cluster. Calls on one connection get merged, so each token has its own."""

    def __init__(self, address: str, own_token: str | None, trust: Trust | None) -> None:
        def connect(token: str | None) -> _Lease:
            return _Lease(Connection(address, token, DEFAULT_TIMEOUT_S, trust))

        telemetry.prepare()
        self._own_token = own_token
        self._leases = lru_cache(_MAX_CONNECTIONS)(connect)

    def open(self) -> None:
        self._leases(self._own_token)

    def call[R](self, call: Call[R], secret: str | None) -> R:
        lease = self._leases(self._own_token if secret is None else secret or None)
        return lease.connection.call(call)

    def close(self) -> None:
        self._leases.cache_clear()
