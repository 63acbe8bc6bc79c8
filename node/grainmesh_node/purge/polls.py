"""Starts a purge, or sees how far it is. Each gives the next poll's token, or none at the end."""

import time
from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from grainmesh_api import deadlines
from grainmesh_api.errors import Unavailable
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_node.purge import replicas, tickets
from grainmesh_node.purge.ledger import Target
from grainmesh_node.purge.purger import Purger
from grainmesh_node.purge.tickets import Ticket
from grainmesh_node.rpc.cells import Cells

_WAIT_S = 0.25


def _wait_s() -> float:
    return min(_WAIT_S, deadlines.remaining_s() / 4)


def of_store(purger: Purger, token: str) -> str:
    now = purger.target()
    ticket = tickets.read(token) if token else Ticket(now.asked_ms)
    target = Target(ticket.erasures.setdefault(0, now.erasure), ticket.asked_ms)
    return "" if purger.ask(target, _wait_s()) else ticket.token()


def of_cluster(cells: Cells, now_ms: Callable[[], int], token: str) -> str:
    catalog: pb.Catalog = _ask(
        cells, 0, "GetCatalog", pb.GetCatalogRequest(linearizable=True)
    ).catalog
    cells.take(catalog)
    move = catalog.moves[0].epoch if catalog.moves else 0
    ticket = tickets.read(token) if token else Ticket(0, move)
    if not ticket.erasures:
        ticket.asked_ms = now_ms()
    summaries: dict[int, pb.PurgeReplicaResponse] = {
        cell: _ask(cells, cell, "PurgeReplica", pb.PurgeReplicaRequest())
        for cell in sorted(catalog.cells)
    }
    # Until a move ends, one of its two cells may still have what the other has erased.
    moving = 0 < move == ticket.move
    if not (moving or ticket.erasures):
        ticket.erasures = {cell: summary.last_erasure for cell, summary in summaries.items()}

    done = not moving
    for cell, summary in summaries.items():
        target = Target(ticket.erasures.get(cell, 0), ticket.asked_ms)
        for name, reply in replicas.ask_each(cells, cell, summary.replicas, target).items():
            if reply.problem:
                cause = f"on replica {name} of cell {cell}, {reply.problem}"
                raise Unavailable(cause, reason="ERR_PURGE")
            done &= reply.done
    if done:
        return ""
    time.sleep(_wait_s())
    return ticket.token()


def _ask(cells: Cells, cell: int, method: str, request: Message) -> Any:
    try:
        return cells.client(cell).ask(method, request, replicas.RETRY_FOR_S)
    except Unavailable as error:
        raise Unavailable(f"the purge cannot finish: {error.cause}", reason="ERR_AWAY") from None
