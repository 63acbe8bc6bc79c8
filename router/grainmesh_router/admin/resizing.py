"""Brings a cluster to a number of cells, whose processes someone else starts and stops."""

import time
from collections.abc import Callable

from grainmesh_api.errors import Unavailable
from grainmesh_node.cell.peers import UP
from grainmesh_node.rpc.cells import Cells
from grainmesh_router.admin import replicas
from grainmesh_router.admin.status import DOWN, ask_replicas

Tell = Callable[[str], object]

_POLL_S = 0.25


def await_cells(cells: Cells, count: int, tell: Tell) -> None:
    """Returns when each of the first `count` cells is in the catalog and has a quorum."""
    while True:
        try:
            cells.refresh()
        except Unavailable as error:
            tell(f"Waiting for the cluster: {error}")
        else:
            up = _cells_where(cells, lambda state: state in UP)
            if not (missing := sorted(set(range(count)) - up)):
                return
            tell(f"Waiting for cell {missing[0]} to start")
        time.sleep(_POLL_S)


def remove_once_stopped(cells: Cells, number: int, tell: Tell) -> None:
    while number in _cells_where(cells, lambda state: state != DOWN):
        tell(f"Waiting for the nodes of cell {number} to stop")
        time.sleep(_POLL_S)
    replicas.remove_cell(cells, number)


def _cells_where(cells: Cells, test: Callable[[str], bool]) -> set[int]:
    """The cells of which some replica is in such a state."""
    answers = ask_replicas(cells, sizes=False)
    return {n for n, of_cell in answers.items() if any(test(a.state) for a in of_cell.values())}
