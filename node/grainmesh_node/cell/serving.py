"""Runs a replica behind its gRPC server."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from grainmesh_api.telemetry import instruments
from grainmesh_node.access.cluster import first_token_routine
from grainmesh_node.access.gate import Gate
from grainmesh_node.cell.config import ReplicaConfig
from grainmesh_node.cell.peers import SERVING
from grainmesh_node.cell.replica import Replica
from grainmesh_node.cell.service import ReplicaService
from grainmesh_node.routine import Routine
from grainmesh_node.rpc.guard import Guard
from grainmesh_node.rpc.server import DEFAULT_MAX_CALLS, Beside, Server
from grainmesh_node.telemetry import replica_gauges


@contextmanager
def serve_replica(
    config: ReplicaConfig,
    max_calls: int = DEFAULT_MAX_CALLS,
    drain_delay_s: float = 0.0,
    beside: Beside = nullcontext,
) -> Iterator[Replica]:
    """The server answers at once, and says how far the replica is from serving."""
    guard = Guard.for_cluster(config.trust, config.admin_token)
    server = Server(*(config.listen or config.address), max_calls, guard)
    with ExitStack() as stack:
        stack.callback(server.stop)
        stack.enter_context(beside(server))
        replica = Replica(config)
        stack.callback(replica.close)
        stack.callback(instruments.watch(lambda: replica_gauges.readings(replica)))
        service = ReplicaService(replica)
        gate = Gate(service, config.admin_token, of_node=True)
        server.start(
            service.invoke,
            service.read_checkpoint,
            gate=gate,
            read_backup=service.read_backup,
            serving=False,
        )
        stack.callback(server.stop)  # again, so that calls drain before the node closes
        health = Routine(
            "ready", 0.25, lambda: server.report(replica.status().state == SERVING and gate.ready)
        )
        stack.callback(health.close)
        health.start()
        replica.start()
        if config.admin_token:
            first_token = first_token_routine(service.shared, config.admin_token)
            stack.callback(first_token.stop)
            first_token.start()
        stack.callback(lambda: server.drain(0.0 if replica.fatal else drain_delay_s))
        stack.callback(setattr, replica, "draining", True)
        yield replica
