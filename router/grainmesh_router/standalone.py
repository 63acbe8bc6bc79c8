"""A node that has every slot, and so needs no router: what `grainmesh serve` runs."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial

from grainmesh_api.limits import DEFAULT_PURGE_AFTER_S
from grainmesh_api.slots import SLOTS
from grainmesh_node.access import registry
from grainmesh_node.access.gate import Gate
from grainmesh_node.backup import sending
from grainmesh_node.cell.peers import SERVING
from grainmesh_node.node import Node
from grainmesh_node.rpc.guard import Guard
from grainmesh_node.rpc.server import Beside, Server
from grainmesh_node.rpc.service import NodeService
from grainmesh_node.sizes import sizes_of
from grainmesh_node.telemetry.call_counts import call_counts
from grainmesh_router.admin.status import Calls, CellStatus, ClusterStatus, ReplicaStatus

DEFAULT_PORT = 7410


@contextmanager
def serve(
    path: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    embedder: str | None = None,
    qdrant_url: str | None = None,
    purge_after: float = DEFAULT_PURGE_AFTER_S,
    tls: str | os.PathLike[str] | None = None,
    admin_token: str | None = None,
    drain_delay_s: float = 0.0,
    beside: Beside = nullcontext,
) -> Iterator[str]:
    """Serves a data folder for the length of the block, and gives the address. Port 0 picks one."""
    server = Server(host, port, guard=Guard.for_clients(tls, admin_token))
    with ExitStack() as stack:
        stack.callback(server.stop)
        stack.enter_context(beside(server))
        node = Node(path, embedder=embedder, qdrant_url=qdrant_url, purge_after_s=purge_after)
        stack.callback(node.close)
        if admin_token:
            registry.admit_first(node.catalog, admin_token)
        server.start(
            NodeService(node).invoke,
            gate=Gate(node.catalog, admin_token),
            status=partial(_status, node, server.address),
            read_backup=partial(sending.send, node),
        )
        stack.callback(server.stop)  # again, so that calls drain before the node closes
        stack.callback(server.drain, drain_delay_s)
        yield server.address


def _status(node: Node, address: str, sizes: bool) -> ClusterStatus:
    """A single server as a cluster of one, without a name or a log."""
    grains, disk_bytes = sizes_of(node) if sizes else (None, None)
    total = None if grains is None else grains.total()
    calls = Calls.of(call_counts())
    replica = ReplicaStatus("server", address, SERVING, "", True, None, 0, disk_bytes, None, calls)
    cell = CellStatus(0, replica.name, 0, SLOTS, total, 0, False, [replica])
    return ClusterStatus("", 0, [cell], [])
