"""The `grainmesh cluster` commands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from grainmesh.cli.cluster_access import cells_of, folder_of
from grainmesh.cli.daemons import (
    absolute,
    admin_token_option,
    host_option,
    idle,
    port_option,
    purge_after_option,
    tls_option,
    until_stopped,
)
from grainmesh.cli.monitoring import Monitoring, announce, with_monitoring
from grainmesh.cli.options import (
    Command,
    cluster_tls_option,
    embedder_option,
    folder_option,
    json_option,
    qdrant_option,
)
from grainmesh.cli.replica import reindex_option, window_option
from grainmesh.cli.settings import ServerCommand
from grainmesh.cli.store import Store, with_cluster
from grainmesh.cli.text import counted, notice, print_json, say

if TYPE_CHECKING:
    from grainmesh_node.rpc.cells import Cells

cell_option = click.option(
    "--cell", metavar="N", type=click.IntRange(0), required=True, help="The cell's number."
)
replica_option = click.option(
    "--replica", metavar="NAME", required=True, help="The replica's name, such as r1."
)


def _replicas_option(help: str) -> Callable[[Command], Command]:
    return click.option("--replicas", metavar="N", type=click.IntRange(1, 7), help=help)


@click.group()
def cluster() -> None:
    """Run, inspect and reshape a replicated cluster."""


@cluster.command(cls=ServerCommand)
@folder_option
@click.option(
    "--cells",
    metavar="N",
    type=click.IntRange(1, 64),
    help="How many cells a new cluster has. By default, 2.",
)
@_replicas_option("How many replicas each cell of a new cluster has. By default, 3.")
@host_option
@port_option()
@tls_option
@cluster_tls_option
@admin_token_option
@embedder_option
@qdrant_option
@reindex_option
@window_option
@purge_after_option
@with_monitoring
def up(
    monitoring: Monitoring,
    data: str,
    cells: int | None,
    replicas: int | None,
    host: str,
    port: int,
    tls: str | None,
    cluster_tls: str | None,
    admin_token_file: str | None,
    embedder: str | None,
    qdrant_url: str | None,
    reindex: bool,
    window_mib: float,
    purge_after_s: float,
) -> None:
    """Run a whole cluster on this machine until stopped."""
    with until_stopped(monitoring.log_format, monitoring.log_level):
        from grainmesh_router.local.cluster import LocalCluster, Options

        given = {"qdrant-url": qdrant_url, "log-window": window_mib, "purge-after": purge_after_s}
        arguments = [f"--{name}={value}" for name, value in given.items() if value is not None]
        options = Options(
            cells,
            replicas,
            host,
            port,
            arguments + ["--reindex"] * reindex,
            embedder,
            tls=absolute(tls),
            cluster_tls=absolute(cluster_tls),
            admin_token_file=absolute(admin_token_file),
            http_port=monitoring.http_port,
            server_arguments=monitoring.arguments(),
        )
        with LocalCluster(Path(data), options, notice) as local:
            local.up()
            announce(local.address, local.url)
            idle(local.follow_layout)


@cluster.command()
@with_cluster
@json_option
def status(store: Store, as_json: bool) -> None:
    """Show the state of each cell and replica.

    That is each cell's leader, term, slots and grains, and each replica's lag and sizes.
    """
    from grainmesh.cli import cluster_tables
    from grainmesh_router.admin.status import cluster_status

    with cells_of(store) as cells:
        found = cluster_status(cells)
    print_json(found) if as_json else cluster_tables.show_status(found)


def _news_teller() -> Callable[[str], None]:
    """Tells a state unless it is the one that it told last."""
    told = [""]

    def tell(state: str) -> None:
        if state != told[0]:
            told[0] = state
            notice(state)

    return tell


@contextmanager
def _local(data: str) -> Iterator[tuple[Path, Cells, Callable[[str], None]]]:
    """For the commands that start or stop processes of `cluster up`."""
    with cells_of(Store(data, None, None, None)) as cells:
        yield folder_of(data), cells, _news_teller()


@cluster.command("add-cell")
@folder_option
@_replicas_option("How many replicas it has. By default, as many as cell 0.")
def add_cell(data: str, replicas: int | None) -> None:
    """Start a new, empty cell.

    `rebalance` then gives it slots.
    """
    from grainmesh_router.local import changes

    with _local(data) as (folder, cells, tell):
        number = changes.add_cell(folder, cells, replicas, tell)
    say(f"Added cell {number}. Run `grainmesh cluster rebalance` to give it slots.")


def _move_slots(cells: Cells, draining: dict[int, bool], wait: bool) -> None:
    from grainmesh.cli.progress import shown_progress
    from grainmesh_router.admin import balancing

    total = balancing.rebalance(cells, draining)
    if not (total and wait):
        say(f"{counted(total, 'slot')} to move." if total else "No slot needs to move.")
        return
    notice(f"Moving {counted(total, 'slot')}. The cells go on with it if this is interrupted.")
    with shown_progress() as progress:
        balancing.await_moves(cells, lambda left, doing: progress(doing, total - left, total))
    say(f"Moved {counted(total, 'slot')}.")


wait_option = click.option(
    "--wait/--no-wait", default=True, help="Wait until the slots have moved, which is the default."
)


@cluster.command()
@with_cluster
@wait_option
def rebalance(store: Store, wait: bool) -> None:
    """Share the slots equally among the cells."""
    with cells_of(store) as cells:
        _move_slots(cells, {}, wait)


@cluster.command()
@with_cluster
@cell_option
@click.option("--undo", is_flag=True, help="Give the cell its share of slots again.")
@wait_option
def drain(store: Store, cell: int, undo: bool, wait: bool) -> None:
    """Move all of a cell's slots to the other cells."""
    with cells_of(store) as cells:
        _move_slots(cells, {cell: not undo}, wait)


@cluster.command()
@with_cluster
@click.option(
    "--cells",
    "count",
    metavar="N",
    type=click.IntRange(1, 1024),
    required=True,
    help="How many cells.",
)
@click.option("--at-most", is_flag=True, help="Do not wait for cells that have not started.")
@click.option("--remove", is_flag=True, help="Then wait for the others to stop, and take them out.")
def resize(store: Store, count: int, at_most: bool, remove: bool) -> None:
    """Give all the slots to the first N cells.

    It waits for those cells to start.
    """
    from grainmesh_router.admin import resizing

    tell = _news_teller()
    with cells_of(store) as cells:
        cells.refresh() if at_most else resizing.await_cells(cells, count, tell)
        _move_slots(cells, {number: number >= count for number in cells.catalog.cells}, wait=True)
        for number in sorted(n for n in cells.catalog.cells if remove and n >= count):
            resizing.remove_once_stopped(cells, number, tell)
            say(f"Removed cell {number}.")


@cluster.command("remove-cell")
@with_cluster
@cell_option
def remove_cell(store: Store, cell: int) -> None:
    """Take a drained cell out.

    With --data, also stop it and delete its folders. Cell 0 stays, since it holds the catalog.
    """
    from grainmesh_router.admin import replicas
    from grainmesh_router.local import changes

    with cells_of(store) as cells:
        if store.data:
            changes.remove_cell(folder_of(store.data), cells, cell)
        else:
            replicas.remove_cell(cells, cell)
    say(f"Removed cell {cell}.")


@cluster.command("add-replica")
@folder_option
@cell_option
def add_replica(data: str, cell: int) -> None:
    """Start one more replica in a cell.

    It returns once the replica has caught up and votes.
    """
    from grainmesh_router.local import changes

    with _local(data) as (folder, cells, tell):
        say(f"Added {changes.add_replica(folder, cells, cell, tell)} to cell {cell}.")


@cluster.command("remove-replica")
@with_cluster
@cell_option
@replica_option
def remove_replica(store: Store, cell: int, replica: str) -> None:
    """Take a replica out of its cell.

    With --data, also stop it and delete its folder. It is refused if no majority would be left.
    """
    from grainmesh_router.admin import replicas
    from grainmesh_router.local import changes

    with cells_of(store) as cells:
        if store.data:
            changes.remove_replica(folder_of(store.data), cells, cell, replica)
        else:
            replicas.remove_replica(cells, cell, replica)
    say(f"Removed {replica} from cell {cell}.")


@cluster.command("replace-replica")
@folder_option
@cell_option
@replica_option
def replace_replica(data: str, cell: int, replica: str) -> None:
    """Start a new replica, and then remove an old one.

    The old one may be dead or alive.
    """
    from grainmesh_router.local import changes

    with _local(data) as (folder, cells, tell):
        new = changes.replace_replica(folder, cells, cell, replica, tell)
    say(f"Replaced {replica} of cell {cell} with {new}.")


@cluster.command()
@folder_option
def start(data: str) -> None:
    """Restart the stopped processes of `cluster up`."""
    from grainmesh_router.local import changes

    with _local(data) as (folder, cells, tell):
        changes.start_stopped(folder, cells, tell)
    say("Every replica is serving.")


@cluster.command()
@folder_option
@cell_option
def recover(data: str, cell: int) -> None:
    """Bring back a cell whose quorum is lost for good.

    Stop `cluster up` first. The cell is founded anew from the best replica left, so acknowledged
    writes can be lost.
    """
    from grainmesh_router.local import changes

    say(changes.recover(folder_of(data), cell).summary())


@cluster.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@with_cluster
@json_option
def adopt(store: Store, folder: Path, as_json: bool) -> None:
    """Copy an embedded store into the cluster.

    FOLDER is a closed data folder, or a stopped replica's. Journals, vectors and cursors come too.
    """
    from grainmesh.cli.progress import shown_progress
    from grainmesh_router.admin import adoption

    with cells_of(store) as cells, shown_progress() as progress:
        done = adoption.adopt(cells, folder, lambda n, total: progress("copying", n, total or 1))
    if as_json:
        print_json(done)
        return
    there = f"; {done.already_there:,} were there already" if done.already_there else ""
    grains, names = counted(done.grains, "grain"), counted(done.namespaces, "namespace")
    say(f"Adopted {grains} in {names}{there}.")


@cluster.command("abandon-adoption")
@with_cluster
def abandon_adoption(store: Store) -> None:
    """Drop what an unfinished `adopt` has half copied."""
    from grainmesh_router.admin import adoption

    with cells_of(store) as cells:
        say(f"Dropped {counted(len(adoption.abandon(cells)), 'half-copied namespace')}.")
