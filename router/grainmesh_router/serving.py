"""Runs a router for a cluster: what `grainmesh router` does."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext

from grainmesh_api.channel import PUBLIC_METHODS
from grainmesh_api.dialing import PathName, Trust
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.telemetry import instruments
from grainmesh_api.v1 import cluster_pb2
from grainmesh_node.access.cluster import first_token_routine
from grainmesh_node.access.gate import Gate
from grainmesh_node.routine import Routine
from grainmesh_node.rpc.guard import Guard, require_cluster_tls
from grainmesh_node.rpc.server import DEFAULT_MAX_CALLS, Beside, Server
from grainmesh_router import gauges
from grainmesh_router.router import Router
from grainmesh_router.topology import Cluster


@contextmanager
def serve_router(
    nodes: Sequence[str],
    host: str,
    port: int,
    max_calls: int = DEFAULT_MAX_CALLS,
    *,
    tls: PathName | None = None,
    cluster_tls: PathName | None = None,
    admin_token: str | None = None,
    drain_delay_s: float = 0.0,
    beside: Beside = nullcontext,
) -> Iterator[str]:
    """Serves the cluster that those nodes are in, and gives the address."""
    trust = Trust.of(cluster_tls=cluster_tls)
    require_cluster_tls(trust, admin_token)
    server = Server(host, port, max_calls, Guard.for_clients(tls, admin_token, trust))
    with ExitStack() as stack:
        stack.callback(server.stop)
        stack.enter_context(beside(server))
        cluster = Cluster(nodes, max_calls, trust=trust)
        stack.callback(cluster.close)
        stack.callback(instruments.watch(lambda: gauges.readings(cluster, trust)))
        router = Router(cluster)
        stack.callback(router.close)

        def invoke(method: str, request: bytes) -> bytes:
            if method in PUBLIC_METHODS:
                return router.invoke(method, request)
            if method == "GetCatalog":
                cluster.catch_up_on_tokens()
                return cluster_pb2.GetCatalogResponse(catalog=cluster.catalog()).SerializeToString()
            raise InvalidArgument(f"{method} is a method of nodes, and this is a router")

        gate = Gate(cluster.shared, admin_token)
        if admin_token:
            first_token = first_token_routine(cluster.shared, admin_token)
            stack.callback(first_token.stop)
            first_token.start()
        server.start(
            invoke, gate=gate, read_backup=cluster.read_backup, status=cluster.status, serving=False
        )
        stack.callback(server.stop)  # again, so that calls drain before the channels close
        health = Routine("ready", 0.25, lambda: server.report(cluster.ready and gate.ready))
        stack.callback(health.close)
        health.start()
        stack.callback(server.drain, drain_delay_s)
        yield server.address
