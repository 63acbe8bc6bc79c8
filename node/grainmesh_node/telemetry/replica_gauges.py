"""A replica's standing in its cell, which it reports also while it starts or restores."""

from collections.abc import Iterable, Iterator

from grainmesh_api.telemetry import metrics
from grainmesh_api.telemetry.instruments import Reading
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_consensus.etcd.trimming import FULL_BYTES
from grainmesh_node.cell.duties import NO_QUORUM
from grainmesh_node.cell.replica import Replica
from grainmesh_node.telemetry.gauges import disk_readings


def lag_of(status: pb.GetStatusResponse, others: Iterable[pb.GetStatusResponse]) -> int:
    """A replica that follows no log yet is behind by all of it."""
    ahead = [other.applied_index for other in others if status.log_epoch in ("", other.log_epoch)]
    return max([status.applied_index, *ahead]) - status.applied_index


def readings(replica: Replica) -> Iterator[Reading]:
    if replica.running is None:  # it asks its peers only once it has caught up
        replica.peers.poll()
    status, running = replica.status(), replica.running
    cell = (str(status.cell),)
    has_quorum = running is not None and running.duties.state != NO_QUORUM
    yield metrics.HAS_QUORUM, cell, int(has_quorum)
    yield metrics.IS_LEADER, cell, int(has_quorum and status.leader == status.name)
    yield metrics.REPLICA_LAG, cell, lag_of(status, replica.peers.answers.values())
    if running:
        yield metrics.TERM, cell, status.term
        yield metrics.SLOTS, cell, status.slots
        yield metrics.LOG_SIZE, cell, running.duties.log_used_bytes
        yield metrics.LOG_LIMIT, cell, FULL_BYTES
    yield from disk_readings(replica.config.data, *cell, etcd=True)
