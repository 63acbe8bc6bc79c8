"""Changes the shape of a local cluster, through the layout that its launcher follows."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_node.cell import recovery
from grainmesh_node.cell.peers import SERVING
from grainmesh_node.rpc.cells import Cells
from grainmesh_router.admin import replicas as members
from grainmesh_router.admin.status import cluster_status
from grainmesh_router.local import layout as layouts
from grainmesh_router.local import processes
from grainmesh_router.local.cluster import is_up

Progress = Callable[[str], object]

_POLL_S = 0.2
_SILENCE_S = 60.0


def _check_up(folder: Path) -> None:
    layouts.load(folder)
    if not is_up(folder):
        raise Unavailable(f"the cluster in {folder} is not up; run `grainmesh cluster up` first")


def add_cell(folder: Path, cells: Cells, replicas: int | None, progress: Progress) -> int:
    _check_up(folder)
    with layouts.editing(folder) as layout:
        number = layout.add_cell(replicas or len(layout.cells[0].replicas))
    _await_replicas(folder, cells, number, set(layout.cells[number].replicas), progress)
    while not layouts.load(folder).cells[number].founded:
        _check_up(folder)
        time.sleep(_POLL_S)
    return number


def add_replica(folder: Path, cells: Cells, cell: int, progress: Progress) -> str:
    _check_up(folder)
    with layouts.editing(folder) as layout:
        replica = layout.add_replica(cell)
    _await_replicas(folder, cells, cell, {replica}, progress)
    return layouts.replica_name(replica)


def remove_replica(folder: Path, cells: Cells, cell: int, name: str) -> None:
    """Takes it out of its cell, stops it and deletes its data."""
    _check_up(folder)
    members.remove_replica(cells, cell, name)
    with layouts.editing(folder) as layout:
        replicas = layout.cell(cell).replicas
        numbers = [number for number in replicas if layouts.replica_name(number) == name]
        for number in numbers:
            del replicas[number]
    for number in numbers:
        _await_stopped(folder, cell, number)
        shutil.rmtree(layouts.replica_folder(folder, cell, number))


def replace_replica(folder: Path, cells: Cells, cell: int, name: str, progress: Progress) -> str:
    """The new one comes first, so that the cell never has fewer copies than it had."""
    members.check_listed(cells, cell, name)
    new = add_replica(folder, cells, cell, progress)
    remove_replica(folder, cells, cell, name)
    return new


def remove_cell(folder: Path, cells: Cells, cell: int) -> None:
    """Stops a drained cell, takes it out of the catalog and deletes its data."""
    _check_up(folder)
    cells.update(lambda catalog: members.check_removable(catalog, cell))
    if cell in cells.catalog.cells and not cells.catalog.cells[cell].draining:
        raise InvalidArgument(f"cell {cell} may be given slots; drain it first", field="cell")
    with layouts.editing(folder) as layout:
        replicas = list(layout.cell(cell).replicas)
        del layout.cells[cell]
    for replica in replicas:
        _await_stopped(folder, cell, replica)
    members.remove_cell(cells, cell)
    shutil.rmtree(layouts.replica_folder(folder, cell, 0).parent)


def start_stopped(folder: Path, cells: Cells, progress: Progress) -> None:
    _check_up(folder)
    with layouts.editing(folder) as layout:
        layout.starts += 1
    for number, cell in layout.cells.items():
        _await_replicas(folder, cells, number, set(cell.replicas), progress)


def recover(folder: Path, cell: int) -> recovery.Recovered:
    layout = layouts.load(folder)
    if is_up(folder):
        raise InvalidArgument(
            "stop `grainmesh cluster up` first: a cell is recovered while it is down"
        )
    processes.Processes(folder.resolve()).end_leftovers()
    others = [(n, r) for n, other in layout.cells.items() if n != cell for r in other.replicas]
    catalogs = (recovery.catalog_in(layouts.replica_folder(folder, *other)) for other in others)
    newest = max(filter(None, catalogs), key=lambda catalog: catalog.version, default=None)
    replicas = [layout.config(folder, cell, replica) for replica in layout.cell(cell).replicas]
    return recovery.recover(replicas, newest)


def _await_replicas(
    folder: Path, cells: Cells, cell: int, numbers: set[int], progress: Progress
) -> None:
    """Waits for as long as the replicas answer, since catching up takes what it takes."""
    heard_at = time.monotonic()
    while True:
        states = dict.fromkeys(sorted(map(layouts.replica_name, numbers)), "down")
        with suppress(Unavailable):
            found = [c for c in cluster_status(cells, sizes=False).cells if c.cell == cell]
            for replica in (r for c in found for r in c.replicas if r.name in states):
                learning = replica.state == SERVING and not replica.voter
                states[replica.name] = "joining" if learning else replica.state
        if set(states.values()) == {SERVING}:
            return
        progress(f"cell {cell}: " + ", ".join(f"{name} {state}" for name, state in states.items()))
        if "down" not in states.values():
            heard_at = time.monotonic()
        elif time.monotonic() - heard_at > _SILENCE_S:
            raise Unavailable(f"a replica of cell {cell} has not come up; see {folder / 'logs'}")
        _check_up(folder)
        time.sleep(_POLL_S)


def _await_stopped(folder: Path, cell: int, replica: int) -> None:
    def listed() -> bool:
        entries = msgspec.json.decode((folder / processes.FILE).read_bytes())
        return any((entry["cell"], entry["replica"]) == (cell, replica) for entry in entries)

    while listed():
        _check_up(folder)
        time.sleep(_POLL_S)
