"""The client's side of TLS. Only a channel that has files to read loads `cryptography`."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import grpc

from grainmesh_api.addresses import Address, is_loopback
from grainmesh_api.errors import InvalidArgument

if TYPE_CHECKING:
    from grainmesh_api.tls import TlsFolder

PathName = str | os.PathLike[str]


class _Pems(NamedTuple):
    authorities: bytes | None = None  # by default, the public ones
    key: bytes | None = None
    chain: bytes | None = None


@dataclass(frozen=True)
class Trust:
    """Whom a channel trusts: the CAs in a file, the cluster's, both, or else the public ones.

    With the cluster's folder, the channel also shows that certificate to a server that asks.
    """

    ca: Path | None = None
    cluster: TlsFolder | None = None

    @classmethod
    def of(cls, ca: PathName | None = None, cluster_tls: PathName | None = None) -> Trust | None:
        for field, path in (("ca", ca), ("cluster_tls", cluster_tls)):
            if path is not None and not (isinstance(path, str | os.PathLike) and os.fspath(path)):
                raise InvalidArgument(f"must be a path, not {path!r:.40}", field=field)
        if ca is None and cluster_tls is None:
            return None
        from grainmesh_api.tls import TlsFolder

        trust = cls(
            Path(ca).expanduser().absolute() if ca else None,
            TlsFolder(cluster_tls, mutual=True) if cluster_tls else None,
        )
        trust.read()
        return trust

    def of_nodes(self) -> Trust | None:
        """A node is known by the cluster's CA alone, whatever a router may be known by."""
        return Trust(cluster=self.cluster) if self.cluster else None

    def read(self) -> _Pems:
        from grainmesh_api.certificates import parse, read, to_pem

        authorities = parse(read(self.ca), self.ca) if self.ca else []
        if self.cluster is None:
            return _Pems(to_pem(authorities) or None)
        own = self.cluster.current()
        return _Pems(to_pem(authorities + own.authorities), own.key, to_pem(own.chain))


class Dialer:
    """Opens channels to one address.

    gRPC fixes a channel's certificates when it is opened. So when a call cannot connect and the
    dialer `has_news`, the owner opens another. Calls on the old one go on until the owner closes
    all that were `opened`.
    """

    def __init__(
        self,
        address: str,
        options: Sequence[tuple[str, Any]],
        trust: Trust | None,
        *,
        has_token: bool = False,
        name: str = "",
    ) -> None:
        """`name` is what the server's certificate must be for, if not the address's host."""
        is_local = is_loopback(Address.parse(address).host)
        if trust is None and has_token and not is_local:
            trust = Trust()  # a token never crosses a network in clear
        self.may_carry_tokens = is_local or trust is not None
        self.opened: list[Any] = []
        self._target = f"dns:///{address}"
        self._options = list(options)
        if trust and name:
            self._options.append(("grpc.ssl_target_name_override", name))
        self._trust = trust
        self._pems = trust.read() if trust else None
        self._lock = threading.Lock()

    def open(self, api: Any = grpc) -> Any:
        """`api` is `grpc` or `grpc.aio`."""
        if self._pems is None:
            channel = api.insecure_channel(self._target, self._options)
        else:
            credentials = grpc.ssl_channel_credentials(*self._pems)
            channel = api.secure_channel(self._target, credentials, self._options)
        self.opened.append(channel)
        return channel

    def has_news(self) -> bool:
        """True once for each change of the files."""
        with self._lock, suppress(InvalidArgument):  # a CA file that is being written
            if self._trust and (found := self._trust.read()) != self._pems:
                self._pems = found
                return True
        return False

    def close(self) -> None:
        with self._lock:
            self._trust = None
        for channel in self.opened:
            channel.close()
