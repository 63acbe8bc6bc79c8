"""Runs an ASGI application on a thread, beside the gRPC server."""

import selectors
import socket
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from grainmesh_api.addresses import Address
from grainmesh_api.errors import Unavailable
from grainmesh_api.tls import TlsFolder

if TYPE_CHECKING:
    import uvicorn
    from starlette.routing import BaseRoute

DEFAULT_PORT = 7411

_POLL_S = 0.1
_DRAIN_S = 2
_KEEP_ALIVE_S = 75  # longer than a load balancer keeps a connection, or it would meet closed ones


def listen(address: Address, option: str = "--http-port") -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family, dualstack_ipv6=address.host == "::")
    except OSError as error:
        why = str(error.strerror).partition(" (while attempting")[0]  # the rest repeats the address
        cause = f"cannot listen on {address} ({why}); choose another port with {option}"
        raise Unavailable(cause, reason="ERR_PORT") from None


def listen_beside(grpc: Address, port: int | None) -> socket.socket:
    """Without a port, a second server on the machine gets a free one instead of failing."""
    if port is None and grpc.port not in (0, DEFAULT_PORT):
        try:
            return listen(Address(grpc.host, DEFAULT_PORT))
        except Unavailable:
            pass
    return listen(Address(grpc.host, port or 0))


def url_of(listener: socket.socket, *, secure: bool) -> str:
    address = Address(*listener.getsockname()[:2]).on_this_host()
    return f"{'https' if secure else 'http'}://{address}"


class HttpPort:
    """The stack is loaded at the first connection, so a server that gets none starts no slower."""

    def __init__(
        self,
        listener: socket.socket,
        routes: Callable[[], Sequence[BaseRoute]],
        allowed_hosts: Sequence[str] = (),
        tls: TlsFolder | None = None,
    ) -> None:
        self._listener = listener
        self._routes = routes
        self._allowed_hosts = allowed_hosts
        self._tls = tls
        self.url = url_of(listener, secure=bool(tls))
        self._server: uvicorn.Server | None = None
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="grainmesh-http", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with self._listener:
            with selectors.DefaultSelector() as selector:
                selector.register(self._listener, selectors.EVENT_READ)
                while not (self._closing or selector.select(_POLL_S)):
                    pass
            if not self._closing:
                self._server = server = self._build()
                if not self._closing:
                    server.run([self._listener])

    def _build(self) -> uvicorn.Server:
        import uvicorn
        from starlette.applications import Starlette

        from grainmesh_node.web.guard import Guard
        from grainmesh_node.web.protocol import BoundedProtocol

        tls = self._tls
        config = uvicorn.Config(
            Guard(Starlette(routes=self._routes()), self._allowed_hosts, tls),
            ssl_context_factory=(lambda *_: tls.ssl_context()) if tls else None,
            loop="uvloop",
            http=BoundedProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # a path or a query can hold content
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=_DRAIN_S,
        )
        return uvicorn.Server(config)

    def close(self) -> None:
        self._closing = True
        if self._server:
            self._server.should_exit = True
        self._thread.join()
