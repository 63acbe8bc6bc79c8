"""Plans slot moves. They are written to the catalog, and the cells carry them out themselves."""

import time
from collections.abc import Callable, Iterator, Mapping

from grainmesh_api.errors import Error, InvalidArgument
from grainmesh_api.slots import SLOTS
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_node.cell.peers import UP
from grainmesh_node.rpc.cells import Cells
from grainmesh_router.admin.status import ask_replicas, cluster_status, furthest

# A move holds its slots' data twice until it ends, and a failed one blocks those after it.
_GRAINS_A_MOVE = 50_000
_POLL_S = 0.1


def plan(catalog: pb.Catalog, slot_grains: Mapping[int, int]) -> None:
    """Adds the fewest moves that leave every cell that is not draining an equal share of slots."""
    owners = list(catalog.owners)
    for move in catalog.moves:
        for slot in move.slots:
            owners[slot] = move.target
    held = {cell: [s for s in range(SLOTS) if owners[s] == cell] for cell in sorted(catalog.cells)}
    takers = [cell for cell in held if not catalog.cells[cell].draining]
    if not takers:
        raise InvalidArgument(
            "no other cell is left to take the slots; add one first", field="cell"
        )
    share, spare = divmod(SLOTS, len(takers))
    by_size = sorted(takers, key=lambda cell: -len(held[cell]))
    wanted = {cell: share + (rank < spare) for rank, cell in enumerate(by_size)}
    for source, slots in held.items():
        surplus = slots[wanted.get(source, 0) :]
        for target in takers:
            room = max(wanted[target] - len(held[target]), 0)
            given, surplus = surplus[:room], surplus[room:]
            held[target] = held[target] + given
            for group in _groups(given, slot_grains):
                catalog.last_epoch += 1
                catalog.moves.add(
                    epoch=catalog.last_epoch, source=source, target=target, slots=group
                )


def _groups(slots: list[int], slot_grains: Mapping[int, int]) -> Iterator[list[int]]:
    group: list[int] = []
    grains = 0
    for slot in slots:
        if group and grains + slot_grains.get(slot, 0) > _GRAINS_A_MOVE:
            yield group
            group, grains = [], 0
        group.append(slot)
        grains += slot_grains.get(slot, 0)
    if group:
        yield group


def rebalance(cells: Cells, draining: Mapping[int, bool] | None = None) -> int:
    """Marks cells as draining or not, plans the moves, and returns how many slots are to move."""
    cells.refresh()
    answers = ask_replicas(cells, sizes=True)
    slot_grains = {
        s: n for of_cell in answers.values() for s, n in furthest(of_cell).slot_grains.items()
    }

    def change(catalog: pb.Catalog) -> None:
        for number, drains in (draining or {}).items():
            if number not in catalog.cells:
                raise InvalidArgument(f"the cluster has no cell {number}", field="cell")
            catalog.cells[number].draining = drains
        planned = len(catalog.moves)
        plan(catalog, slot_grains)
        for move in catalog.moves[planned:]:
            for number in (move.source, move.target):
                if number in answers and furthest(answers[number]).state not in UP:
                    raise InvalidArgument(f"cell {number} is down, so its slots cannot move")

    return sum(len(move.slots) for move in cells.update(change).moves)


def await_moves(cells: Cells, progress: Callable[[int, str], object]) -> None:
    """Returns when no move is left. `progress` gets the slots left, and what is happening."""
    while True:
        try:
            status = cluster_status(cells, sizes=False)
        except Error as error:
            progress(sum(len(move.slots) for move in cells.catalog.moves), str(error))
        else:
            if not status.moves:
                return
            move = status.moves[0]
            replicas = [
                r for cell in status.cells if cell.cell == move.target for r in cell.replicas
            ]
            problem = next((replica.problem for replica in replicas if replica.problem), "")
            doing = f"cell {move.source} to cell {move.target}"
            progress(sum(m.slots for m in status.moves), problem or doing)
        time.sleep(_POLL_S)
