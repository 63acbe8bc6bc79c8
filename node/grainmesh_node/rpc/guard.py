"""What guards a port, and the rule that only loopback may go unguarded."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from grainmesh_api.addresses import Address
from grainmesh_api.dialing import PathName, Trust
from grainmesh_api.errors import InvalidArgument

if TYPE_CHECKING:
    from grainmesh_api.tls import TlsFolder


@dataclass(frozen=True)
class Guard:
    tls: TlsFolder | None = None
    admin_token: str | None = field(default=None, repr=False)
    option: str = "--tls"  # which gives this port its certificate

    @classmethod
    def for_clients(
        cls, tls: PathName | None, admin_token: str | None, cluster: Trust | None = None
    ) -> Guard:
        if tls is None:
            return cls(None, admin_token)
        from grainmesh_api.tls import TlsFolder

        folder = TlsFolder(tls)
        if cluster and cluster.cluster:
            folder.keep_apart_from(cluster.cluster)
        return cls(folder, admin_token)

    @classmethod
    def for_cluster(cls, cluster: Trust | None, admin_token: str | None) -> Guard:
        require_cluster_tls(cluster, admin_token)
        return cls(cluster.cluster if cluster else None, admin_token, "--cluster-tls")

    def bound(self, address: Address) -> Address:
        given = {self.option: self.tls, "--admin-token-file": self.admin_token}
        return address.bound(lacking=[option for option, value in given.items() if not value])


UNGUARDED = Guard()


def require_cluster_tls(cluster: Trust | None, admin_token: str | None) -> None:
    if admin_token and cluster is None:
        raise InvalidArgument(
            "--admin-token-file needs --cluster-tls, or the nodes and etcd would be open to "
            "callers without a token; `grainmesh init` makes both"
        )
