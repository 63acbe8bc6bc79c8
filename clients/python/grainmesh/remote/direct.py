"""A router inside the client, which saves the hop when the client can reach the nodes."""

from collections.abc import Sequence

from grainmesh_api import channel, deadlines
from grainmesh_api.dialing import Trust
from grainmesh_api.errors import Error
from grainmesh_router.router import Router
from grainmesh_router.topology import Cluster


class Direct:
    def __init__(
        self, nodes: Sequence[str], metadata: channel.Metadata, trust: Trust | None
    ) -> None:
        self._cluster = Cluster(nodes, metadata=metadata, trust=trust)
        self._router = Router(self._cluster)

    def invoke(self, method: str, request: bytes, timeout_s: float) -> bytes | Error:
        try:
            with deadlines.within(timeout_s):
                return self._router.invoke(method, request)
        except Error as error:
            return error

    def close(self) -> None:
        self._router.close()
        self._cluster.close()
