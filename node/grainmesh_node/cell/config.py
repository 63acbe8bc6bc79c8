"""Who a replica is. Its node and its etcd member are started with the same values."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from grainmesh_api.addresses import Address
from grainmesh_api.dialing import Trust
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.limits import DEFAULT_PURGE_AFTER_S
from grainmesh_consensus.etcd import member
from grainmesh_consensus.etcd.client import Etcd
from grainmesh_consensus.etcd.trimming import DEFAULT_WINDOW_BYTES

_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,62}", re.ASCII)


@dataclass(frozen=True)
class ReplicaConfig:
    data: Path
    cluster: str
    cell: int
    name: str
    replicas: dict[str, Address]  # this one and those through which it can reach its cell
    listen: Address | None = None  # if not on its own address: behind a proxy, or in a pod
    may_found: bool = False
    join: tuple[str, ...] = ()  # nodes of cell 0
    embedder: str | None = None
    qdrant_url: str | None = None
    reindex: bool = False
    log_window_bytes: int = DEFAULT_WINDOW_BYTES
    purge_after_s: float = DEFAULT_PURGE_AFTER_S
    cluster_tls: Path | None = None
    admin_token: str | None = field(default=None, repr=False)
    only_if_new: bool = False  # makes `may_found` safe on every start

    def __post_init__(self) -> None:
        for option, name in (("cluster", self.cluster), *(("replicas", n) for n in self.replicas)):
            if not _NAME.fullmatch(name):
                cause = f"{name!r:.80} must be up to 63 letters, digits, hyphens and underscores"
                raise InvalidArgument(cause, field=option)
        if self.name not in self.replicas:
            raise InvalidArgument(f"has no entry for this replica, {self.name}", field="replicas")

    @property
    def address(self) -> Address:
        return self.replicas[self.name]

    @cached_property
    def trust(self) -> Trust | None:
        """Raises unless peers would take the cluster's certificate from this replica."""
        trust, host = Trust.of(cluster_tls=self.cluster_tls), self.address.host
        if trust and trust.cluster and not (own := trust.cluster.current()).covers(host):
            raise InvalidArgument(
                f"the certificate in {self.cluster_tls} is for {', '.join(own.names) or 'no name'}"
                f", not for {host}; `grainmesh init DIR --renew --node-name HOST` adds a name",
                reason="ERR_CERTIFICATE",
            )
        return trust

    def own_etcd(self) -> Etcd:
        """A pod's own name may not resolve yet, so its member is dialled where it listens."""
        at = self.listen.on_this_host() if self.listen and self.trust else self.address
        return Etcd(str(member.client_address(at)), self.trust, self.address.host)

    def member_command(self, **start: str) -> list[str]:
        listen = self.listen or self.address
        return member.command(self.data, self.name, self.address, listen, self.cluster_tls, **start)


def parse_replicas(text: str) -> dict[str, Address]:
    """Reads `r0=host:7500,r1=host:7510`."""
    replicas: dict[str, Address] = {}
    for entry in text.split(","):
        name, equals, address = entry.strip().partition("=")
        if not equals or name in replicas:
            cause = f"must be NAME=HOST:PORT for each replica, once, and {entry!r:.80} is not"
            raise InvalidArgument(cause, field="replicas")
        replicas[name] = Address.parse(address, "replicas")
    return replicas
