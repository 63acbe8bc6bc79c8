"""Runs a replica behind its gRPC server."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from grainmesh_node.cell.config import ReplicaConfig
from grainmesh_node.cell.peers import SERVING
from grainmesh_node.cell.replica import Replica
from grainmesh_node.cell.service import ReplicaService
from grainmesh_node.routine import Routine
from grainmesh_node.rpc.server import DEFAULT_MAX_CALLS, Server


@contextmanager
def serve_replica(config: ReplicaConfig, max_calls: int = DEFAULT_MAX_CALLS) -> Iterator[Replica]:
    """The server answers at once, and says how far the replica is from serving."""
    server = Server(*(config.listen or config.address), max_calls)
    with ExitStack() as stack:
        stack.callback(server.stop)
        replica = Replica(config)
        stack.callback(replica.close)
        service = ReplicaService(replica)
        server.start(service.invoke, service.read_checkpoint, serving=False)
        stack.callback(server.stop)  # again, so that calls drain before the node closes
        health = Routine("ready", 0.25, lambda: server.report(replica.status().state == SERVING))
        stack.callback(health.close)
        health.start()
        replica.start()
        yield replica
