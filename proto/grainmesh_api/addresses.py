"""Network addresses. A host is kept as the name that it was given by, and resolved at each use."""

import ipaddress
import re
import socket
from collections.abc import Sequence
from typing import NamedTuple

from grainmesh_api.errors import InvalidArgument

_FORM = re.compile(r"(?:([\w.-]+)|\[([0-9a-fA-F:]+)\]):(\d{1,5})")


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: object, field: str = "address") -> Address:
        found = _FORM.fullmatch(text.strip()) if isinstance(text, str) else None
        if found is None or int(found[3]) > 65535:
            cause = f"must be HOST:PORT, such as 127.0.0.1:7410, not {text!r:.80}"
            raise InvalidArgument(cause, field=field)
        return cls(found[1] or found[2], int(found[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def shifted(self, ports: int) -> Address:
        return Address(self.host, self.port + ports)

    def loopback(self) -> Address:
        return self.bound(lacking=["TLS"])

    def bound(self, lacking: Sequence[str] = ()) -> Address:
        """The IP address to listen on, which must be a loopback one if any guard is `lacking`."""
        try:
            found = sorted(socket.getaddrinfo(self.host, None, type=socket.SOCK_STREAM))
        except OSError, UnicodeError:
            raise InvalidArgument(f"cannot resolve {self.host!r:.80}", field="host") from None
        ip = ipaddress.ip_address(found[0][4][0])  # IPv4 sorts first
        if lacking and not ip.is_loopback:
            cause = (
                f"{self.host} is not a loopback address, so it needs {' and '.join(lacking)}. "
                "`grainmesh init DIR` makes the files; then add --config DIR/grainmesh.toml"
            )
            raise InvalidArgument(cause, field="host")
        return Address(str(ip), self.port)

    def on_this_host(self) -> Address:
        """Where this host reaches a listener on the address, which may be all of its own."""
        return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), self.port)


def is_loopback(host: str) -> bool:
    """By its spelling alone, since any other name may resolve elsewhere the next time."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def parse_list(addresses: object, field: str = "address") -> list[str]:
    """One address, several with commas between them, or a list."""
    parts = addresses.split(",") if isinstance(addresses, str) else addresses
    if not isinstance(parts, list | tuple) or not parts:
        raise InvalidArgument(
            f"must be HOST:PORT or a list of them, not {parts!r:.80}", field=field
        )
    return [str(Address.parse(part, field)) for part in parts]
