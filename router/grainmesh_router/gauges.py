"""The cells as a router sees them."""

from collections.abc import Iterator

from grainmesh_api.dialing import Trust
from grainmesh_api.telemetry import metrics
from grainmesh_api.telemetry.instruments import Reading
from grainmesh_node.telemetry.replica_gauges import lag_of
from grainmesh_node.telemetry.watching import expiry_of
from grainmesh_router.topology import Cluster


def readings(cluster: Cluster, trust: Trust | None) -> Iterator[Reading]:
    if trust and trust.cluster:
        yield expiry_of(trust.cluster)
    for number, (is_up, links) in cluster.standings().items():
        cell = (str(number),)
        statuses = [status for link in links if (status := link.status)]
        yield metrics.CELL_UP, cell, int(is_up)
        yield metrics.CELL_REPLICAS, cell, len(links)
        yield metrics.CELL_SERVING, cell, sum(bool(link.status and link.healthy) for link in links)
        if statuses:
            yield metrics.CELL_LAG, cell, max(lag_of(status, statuses) for status in statuses)
            yield metrics.CELL_LOG, cell, max(status.log_bytes for status in statuses)
