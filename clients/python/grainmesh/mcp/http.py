"""Serves streamable HTTP, without sessions: each request brings its own token for the store."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from grainmesh.mcp.results import of_error
from grainmesh.mcp.stores import Store
from grainmesh_api import callers, limits
from grainmesh_api.access import GetOwnToken
from grainmesh_api.addresses import Address, is_loopback
from grainmesh_api.errors import Error, InvalidArgument, Unauthenticated, Unavailable
from grainmesh_api.tls import TlsFolder
from grainmesh_node.web import port
from grainmesh_router.gateway import problems

PATH = "/mcp"

_ADMITTED_S = 5.0
_MAX_ADMITTED = 4096


class Stateless:
    def __init__(self, server: Server[Any]) -> None:
        self._server = server

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # No state outlasts a request, so the manager need not either.
        manager = StreamableHTTPSessionManager(
            self._server,
            json_response=True,
            stateless=True,
            max_request_body_size=limits.MAX_MESSAGE_BYTES,
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)


class Endpoint:
    """Turns strangers away before it reads their request. The store still checks every call."""

    def __init__(self, server: Server[Any], store: Store, needs_tokens: bool) -> None:
        self._app, self._store, self._needs_tokens = Stateless(server), store, needs_tokens
        self._admitted: dict[str, float] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        secret = callers.secret_in(Headers(scope=scope).items())
        try:
            if self._admitted.get(secret, 0) < time.monotonic():
                await asyncio.to_thread(self._admit, secret)
        except Error as error:
            refusal = JSONResponse(of_error(error), problems.status_of(error))
            refusal.raw_headers += problems.headers_of(error)
            await refusal(scope, receive, send)
            return
        await self._app(scope, receive, send)

    def _admit(self, secret: str) -> None:
        if self._store.call(GetOwnToken(), secret) is None and self._needs_tokens:
            raise Unavailable("the store no longer asks for tokens", reason="ERR_TOKENS_OFF")
        if len(self._admitted) >= _MAX_ADMITTED:
            self._admitted.clear()
        self._admitted[secret] = time.monotonic() + _ADMITTED_S


def _asks_for_tokens(store: Store) -> bool:
    try:
        store.call(GetOwnToken(), "")
    except Unauthenticated:
        return True
    return False


def check_exposure(address: Address, tls: TlsFolder | None, store: Store) -> bool:
    """Whether the address can be reached from other machines, which needs TLS and tokens."""
    if is_loopback(address.host):
        return False
    if tls is None:
        lacking = "--tls; `grainmesh init DIR` makes a certificate"
    elif not _asks_for_tokens(store):
        lacking = "a store that asks for tokens; see `grainmesh token create`"
    else:
        return True
    cause = f"{address.host} is not a loopback address, so it needs {lacking}"
    raise InvalidArgument(cause, field="host")


@contextmanager
def serve(
    server: Server[Any],
    store: Store,
    address: Address,
    tls: str | None = None,
    allowed_hosts: Sequence[str] = (),
) -> Iterator[str]:
    """Gives the URL."""
    address, certificate = address.bound(), TlsFolder(tls) if tls else None
    endpoint = Endpoint(server, store, check_exposure(address, certificate, store))
    listener, routes = port.listen(address, "--port"), [Route(PATH, endpoint)]
    with closing(port.HttpPort(listener, lambda: routes, allowed_hosts, certificate)) as opened:
        store.open()
        yield opened.url + PATH
