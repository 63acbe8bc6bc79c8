"""Asks a cell's replicas about a purge, and names the one that does not answer."""

from collections.abc import Mapping

from grainmesh_api import deadlines
from grainmesh_api.errors import Unavailable
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_node.purge.ledger import Target
from grainmesh_node.rpc.cell_client import CellClient
from grainmesh_node.rpc.cells import Cells

_ANSWER_WITHIN_S = 8.0
RETRY_FOR_S = 2.0  # longer than an election


def away(cell: int, name: str, cause: str) -> Unavailable:
    return Unavailable(
        f"the purge cannot finish without replica {name} of cell {cell}: {cause}. It goes on when "
        "that replica is back, or has been removed",
        reason="ERR_AWAY",
    )


def ask_each(
    cells: Cells, cell: int, replicas: Mapping[str, str], target: Target
) -> dict[str, pb.PurgeReplicaResponse]:
    """All that answer have started on the target, even if this raises."""
    request = pb.PurgeReplicaRequest(erasure=target.erasure, asked_ms=target.asked_ms)
    replies: dict[str, pb.PurgeReplicaResponse] = {}
    absences: list[Unavailable] = []
    for name, address in sorted(replicas.items()):
        if not address:
            absences.append(away(cell, name, "its etcd member has no node"))
            continue
        try:
            with deadlines.within(_ANSWER_WITHIN_S):
                client = CellClient("it", [cells.link(address)])
                replies[name] = client.ask("PurgeReplica", request, RETRY_FOR_S)
        except Unavailable as error:
            absences.append(away(cell, name, error.cause))
    if absences:
        raise absences[0]
    return replies
