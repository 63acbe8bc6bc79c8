"""Carries out a slot move from its target cell, and reads the pages of one at its source.

All progress is in the two cells' logs, so any replica of the target can take over at any step.
"""

from collections.abc import Callable, Iterator

import msgspec

from grainmesh_api.errors import Conflict
from grainmesh_api.limits import MIB
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_node.node import Node
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.state import cell_keys, commands, moves
from grainmesh_node.state.cell import Leaving, Place
from grainmesh_node.state.commands import MovePage
from grainmesh_node.storage import keys, records, touched
from grainmesh_node.storage.database import Snapshot
from grainmesh_node.storage.namespace import check_stored

PAGE_BYTES = MIB // 2

# If writes outrun the catch-up for this long, the slots are fenced anyway and their callers wait.
_MAX_FEED_PAGES = 200


def carry_out(move: pb.Move, node: Node, cells: Cells, go_on: Callable[[], bool]) -> None:
    epoch, slots = move.epoch, tuple(move.slots)
    source = cells.client(move.source)
    source.propose(commands.Leave(epoch, slots))
    node.propose(commands.Arrive(epoch, slots))
    feed_pages = 0
    while (cell := node.machine.cell) and cell.arriving and cell.arriving.epoch == epoch:
        if not go_on():
            return
        request = pb.ReadMoveRequest(epoch=epoch, place=records.encode(cell.arriving.place))
        page = msgspec.msgpack.decode(source.ask("ReadMove", request).page, type=MovePage)
        if page.feature > cell.feature:
            cause = f"cell {move.source} runs feature version {page.feature}"
            raise Conflict(f"{cause}; upgrade cell {move.target}", reason="ERR_VERSION")
        node.propose(commands.Load(epoch, cell.arriving.step, page))
        feed_pages += page.place.key is None
        if not page.fenced and (page.complete or feed_pages > _MAX_FEED_PAGES):
            source.propose(commands.Fence(epoch))

    def flip(catalog: pb.Catalog) -> None:
        if catalog.moves and catalog.moves[0].epoch == epoch:
            if not (cell and all(cell.owned[slot] for slot in slots)):
                raise Conflict(f"cell {move.target} has not taken over the slots of move {epoch}")
            for slot in slots:
                catalog.owners[slot] = move.target

    def finish(catalog: pb.Catalog) -> None:
        if catalog.moves and catalog.moves[0].epoch == epoch:
            del catalog.moves[0]

    cells.update(flip)
    while not source.propose(commands.Sweep(epoch)):
        if not go_on():
            return
    cells.update(finish)


def read_page(snapshot: Snapshot, epoch: int, place: Place) -> MovePage:
    leaving = cell.leaving if (cell := cell_keys.cell(snapshot.get)) else None
    if cell is None or leaving is None or leaving.epoch != epoch or leaving.swept:
        raise Conflict(f"move {epoch} is not being read from this cell")
    page = MovePage(
        writes={},
        place=place,
        complete=True,
        fenced=leaving.fenced,
        clock_ms=touched.number_at(snapshot, keys.CLOCK),
        model=cell_keys.model(snapshot.get),
        feature=cell.feature,
    )
    size_bytes = 0
    for writes, reached in _steps(snapshot, leaving, place):
        if size_bytes >= PAGE_BYTES:
            page.complete = False
            break
        for key, value in writes.items():
            check_stored(key, value)  # a damaged blob must not spread
            size_bytes += len(key) + len(value or b"")
        page.writes.update(writes)
        page.place = reached
    return page


def _steps(
    snapshot: Snapshot, leaving: Leaving, place: Place
) -> Iterator[tuple[dict[bytes, bytes | None], Place]]:
    """What is left to copy, in the smallest pieces that a place can tell apart."""
    if place.key is not None:
        for prefix in moves.prefixes(leaving.slots):
            if keys.after(prefix) > place.key:
                for suffix, value in snapshot.items(prefix, max(place.key, prefix)[len(prefix) :]):
                    yield {prefix + suffix: value}, Place(prefix + suffix + b"\0")
        yield {}, Place(None)
    for position, changed in snapshot.items(keys.FEED, place.feed):
        fed = msgspec.msgpack.decode(changed, type=list[bytes])
        for number in range(place.fed if position == place.feed else 0, len(fed)):
            yield {fed[number]: snapshot.get(fed[number])}, Place(None, position, number + 1)
