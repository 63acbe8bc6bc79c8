"""Reads the bodies of requests, within a bound on each and on all of them together."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.types import Receive

from grainmesh_api import limits
from grainmesh_api.errors import InvalidArgument, Overloaded, Unavailable
from grainmesh_router.gateway.exchange import Exchange
from grainmesh_router.gateway.problems import TOO_LARGE

MAX_HELD_BYTES = 256 * limits.MIB

_UNCHECKED_BYTES = 128 * 1024  # this much is read before anyone knows who sent it


class Bodies:
    """Used only on the event loop."""

    def __init__(self) -> None:
        self._held: dict[Exchange, int] = {}

    async def read(
        self,
        exchange: Exchange,
        receive: Receive,
        max_bytes: int,
        check_caller: Callable[[], Awaitable[None]],
    ) -> bytes:
        """The body counts as held until `release`."""
        if int(exchange.headers.get("content-length", 0)) > max_bytes:
            raise _too_large(max_bytes)
        pieces: list[bytes] = []
        size_bytes, more = 0, True
        try:
            async with asyncio.timeout(exchange.time_remaining()):
                while more:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise Unavailable("the caller has gone", reason="ERR_CLOSED")
                    pieces.append(message["body"])
                    size_bytes, more = size_bytes + len(pieces[-1]), message["more_body"]
                    if size_bytes > max_bytes:
                        raise _too_large(max_bytes)
                    if more and size_bytes > _UNCHECKED_BYTES and exchange not in self._held:
                        await check_caller()
                    if size_bytes > _UNCHECKED_BYTES:
                        self._hold(exchange, size_bytes)
        except TimeoutError:
            raise Unavailable("the body did not arrive in time", reason="ERR_DEADLINE") from None
        return b"".join(pieces)

    def _hold(self, exchange: Exchange, size_bytes: int) -> None:
        self._held[exchange] = size_bytes
        if sum(self._held.values()) > MAX_HELD_BYTES:
            self.release(exchange)
            raise Overloaded("the server already holds 256 MiB of requests")

    def release(self, exchange: Exchange) -> None:
        self._held.pop(exchange, None)


def _too_large(max_bytes: int) -> InvalidArgument:
    cause = f"is larger than this call's limit of {max_bytes // limits.MIB} MiB"
    return InvalidArgument(cause, reason=TOO_LARGE, field="body")
