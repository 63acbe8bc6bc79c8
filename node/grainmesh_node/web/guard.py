"""Keeps web pages away from the HTTP port.

Any page can make a browser call a loopback address, and read the answer too if it points its own
name there. The first shows in `Origin`, and the second in `Host`.
"""

import ipaddress
import re
from collections.abc import Sequence
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from grainmesh_api.addresses import is_loopback
from grainmesh_api.tls import TlsFolder

_AUTHORITY = re.compile(r"(?:([a-z0-9_.-]+)|\[([0-9a-f:.]+)\])(?::\d{1,5})?", re.ASCII)


class Guard:
    """Our hosts are loopback, the address that was called, the certificate's, and `allowed`."""

    def __init__(self, app: ASGIApp, allowed: Sequence[str], tls: TlsFolder | None) -> None:
        self._app = app
        self._allowed = {_plain(host) for host in allowed}
        self._tls = tls

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        hosts = [host.lower() for host in headers.getlist("host")]
        app = self._app
        if len(hosts) != 1 or not self._is_ours(hosts[0], scope["server"][0]):
            cause = "this server does not answer to that Host; --allow-host adds one\n"
            app = PlainTextResponse(cause, 403)
        elif any(
            origin.lower() not in (f"http://{hosts[0]}", f"https://{hosts[0]}")
            for origin in headers.getlist("origin")
        ):
            app = PlainTextResponse("this server takes no calls from another Origin\n", 403)
        await app(scope, receive, send)

    def _is_ours(self, authority: str, called: str) -> bool:
        found = _AUTHORITY.fullmatch(authority)
        if found is None:
            return False
        host = _plain(found[1] or found[2])
        if is_loopback(host) or host in (_plain(called), *self._allowed):
            return True
        return bool(self._tls and self._tls.current().covers(host))


@lru_cache(maxsize=64)
def _plain(host: str) -> str:
    """One spelling for each host."""
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return host.lower().removesuffix(".")
    return str(getattr(ip, "ipv4_mapped", None) or ip)
