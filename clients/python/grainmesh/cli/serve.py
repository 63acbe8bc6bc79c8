"""The commands that serve clients: a data folder, or a cluster through a router."""

import click

from grainmesh.cli.daemons import (
    admin_token_in,
    admin_token_option,
    drain_delay_option,
    host_option,
    idle,
    max_calls_option,
    port_option,
    purge_after_option,
    tls_option,
    until_stopped,
)
from grainmesh.cli.monitoring import Monitoring, announce, with_monitoring
from grainmesh.cli.options import cluster_tls_option, embedder_option, folder_option, qdrant_option
from grainmesh.cli.settings import ServerCommand


@click.command(cls=ServerCommand)
@folder_option
@host_option
@port_option()
@tls_option
@admin_token_option
@drain_delay_option
@embedder_option
@qdrant_option
@purge_after_option
@with_monitoring
def serve(
    monitoring: Monitoring,
    data: str,
    host: str,
    port: int,
    tls: str | None,
    admin_token_file: str | None,
    drain_delay_s: float,
    embedder: str | None,
    qdrant_url: str | None,
    purge_after_s: float,
) -> None:
    """Serve a data folder over gRPC and HTTP until stopped."""
    with until_stopped(monitoring.log_format, monitoring.log_level):
        from grainmesh_router import standalone

        watching = monitoring.start("serve")
        with standalone.serve(
            data,
            host=host,
            port=port,
            embedder=embedder,
            qdrant_url=qdrant_url,
            purge_after=purge_after_s,
            tls=tls,
            admin_token=admin_token_in(admin_token_file),
            drain_delay_s=drain_delay_s,
            beside=watching.beside,
        ) as address:
            announce(address, watching.url)
            idle()


@click.command(cls=ServerCommand)
@click.option(
    "--nodes",
    metavar="HOST:PORT,…",
    required=True,
    help="Any nodes of the cluster; it learns of the rest.",
)
@host_option
@port_option()
@tls_option
@cluster_tls_option
@admin_token_option
@drain_delay_option
@max_calls_option
@with_monitoring
def router(
    monitoring: Monitoring,
    nodes: str,
    host: str,
    port: int,
    tls: str | None,
    cluster_tls: str | None,
    admin_token_file: str | None,
    drain_delay_s: float,
    max_calls: int,
) -> None:
    """Run a router for a cluster until stopped."""
    with until_stopped(monitoring.log_format, monitoring.log_level):
        from grainmesh_api.addresses import parse_list
        from grainmesh_router.serving import serve_router

        watching = monitoring.start("router")
        with serve_router(
            parse_list(nodes, "nodes"),
            host,
            port,
            max_calls,
            tls=tls,
            cluster_tls=cluster_tls,
            admin_token=admin_token_in(admin_token_file),
            drain_delay_s=drain_delay_s,
            beside=watching.beside,
        ) as address:
            announce(address, watching.url)
            idle()
