"""The commands that run one replica of a cell: its node and its etcd member."""

import functools
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from grainmesh.cli.daemons import (
    absolute,
    admin_token_in,
    admin_token_option,
    drain_delay_option,
    idle,
    max_calls_option,
    purge_after_option,
    until_stopped,
)
from grainmesh.cli.monitoring import Monitoring, announce, log_format_option, with_monitoring
from grainmesh.cli.options import (
    Command,
    cluster_tls_option,
    embedder_option,
    folder_option,
    qdrant_option,
)
from grainmesh.cli.settings import ServerCommand
from grainmesh.cli.text import say

if TYPE_CHECKING:
    from grainmesh_node.cell.config import ReplicaConfig

reindex_option = click.option(
    "--reindex", is_flag=True, help="Build the indexes again, and let --embedder change the model."
)
window_option = click.option(
    "--log-window",
    "window_mib",
    metavar="MIB",
    type=click.FloatRange(0, 64),
    default=32.0,
    show_default=True,
    help="How far behind a replica may fall before it needs a checkpoint.",
)


def _with_replica(command: Command) -> Command:
    """Adds the options that say which replica this is, and passes it as the first argument."""

    @folder_option
    @click.option("--cluster", metavar="NAME", required=True, help="The cluster's name.")
    @click.option(
        "--cell",
        metavar="N",
        type=click.IntRange(0, 1023),
        required=True,
        help="The cell's number.",
    )
    @click.option("--name", metavar="NAME", required=True, help="This replica's name in its cell.")
    @click.option(
        "--replicas",
        metavar="NAME=HOST:PORT,…",
        required=True,
        help="The cell's replicas, this one included. Each has that port and the next two.",
    )
    @click.option(
        "--listen", metavar="HOST:PORT", help="Where to listen, if not on its own address."
    )
    @cluster_tls_option
    @click.option("--found", is_flag=True, help="Found the cell. Give it on the first start only.")
    @click.option(
        "--found-if-new",
        is_flag=True,
        help="Found the cell once all its nodes say that they have no data. Safe on every start.",
    )
    @functools.wraps(command)
    def run(
        data: str,
        cluster: str,
        cell: int,
        name: str,
        replicas: str,
        listen: str | None,
        cluster_tls: str | None,
        found: bool,
        found_if_new: bool,
        **rest: Any,
    ) -> None:
        from grainmesh_api.addresses import Address
        from grainmesh_node.cell.config import ReplicaConfig, parse_replicas

        bound = Address.parse(listen, "listen") if listen else None
        folder = Path(data).expanduser()
        config = ReplicaConfig(
            folder,
            cluster,
            cell,
            name,
            parse_replicas(replicas),
            bound,
            may_found=found or found_if_new,
            only_if_new=found_if_new,
            cluster_tls=absolute(cluster_tls),
        )
        command(config, **rest)

    return run


@click.command(cls=ServerCommand)
@_with_replica
@click.option(
    "--join", metavar="HOST:PORT,…", help="Nodes of cell 0, which a node of another cell needs."
)
@embedder_option
@qdrant_option
@reindex_option
@window_option
@purge_after_option
@max_calls_option
@admin_token_option
@drain_delay_option
@click.option(
    "--recover",
    is_flag=True,
    help="Found the cell's log anew from this replica, after its quorum is lost, and exit.",
)
@with_monitoring
def node(
    config: ReplicaConfig,
    monitoring: Monitoring,
    join: str | None,
    embedder: str | None,
    qdrant_url: str | None,
    reindex: bool,
    window_mib: float,
    purge_after_s: float,
    max_calls: int,
    admin_token_file: str | None,
    drain_delay_s: float,
    recover: bool,
) -> None:
    """Run a replica's storage node until stopped."""
    if recover:
        _recover(config, join)
        return
    if config.cell and not join:
        raise click.UsageError("a node of any cell but 0 needs --join")
    with until_stopped(monitoring.log_format, monitoring.log_level):
        from grainmesh_api.addresses import parse_list
        from grainmesh_node.cell.serving import serve_replica

        config = replace(
            config,
            join=tuple(parse_list(join, "join")) if join else (),
            embedder=embedder,
            qdrant_url=qdrant_url,
            reindex=reindex,
            log_window_bytes=int(window_mib * 2**20),
            purge_after_s=purge_after_s,
            admin_token=admin_token_in(admin_token_file),
        )
        watching = monitoring.start("node")
        with serve_replica(config, max_calls, drain_delay_s, watching.beside) as replica:
            announce(config.listen or config.address, watching.url, console=False)
            idle(replica.ended.is_set)
        if replica.fatal:
            raise replica.fatal


def _recover(config: ReplicaConfig, join: str | None) -> None:
    from grainmesh_api.addresses import parse_list
    from grainmesh_node.cell import recovery
    from grainmesh_node.rpc.cells import Cells

    catalog = recovery.catalog_in(config.data)
    if join:
        with closing(Cells(parse_list(join, "join"), config.cluster, trust=config.trust)) as cells:
            cells.refresh()
            catalog = cells.catalog
    elif catalog and len(catalog.cells) > 1:
        raise click.UsageError("give --join with nodes of another cell, to compare slots with")
    say(recovery.recover([config], catalog).summary())


@click.command(cls=ServerCommand)
@_with_replica
@log_format_option
def member(config: ReplicaConfig, log_format: str) -> None:
    """Run a replica's etcd member until stopped."""
    with until_stopped(log_format):
        from grainmesh_node.cell.launcher import exec_member

        exec_member(config)
