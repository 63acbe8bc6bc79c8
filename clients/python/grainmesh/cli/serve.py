"""The commands that serve clients: a data folder, or a cluster through a router."""

import click

from grainmesh.cli.daemons import (
    host_option,
    idle,
    max_calls_option,
    port_option,
    purge_after_option,
    until_stopped,
)
from grainmesh.cli.options import embedder_option, folder_option, qdrant_option
from grainmesh.cli.text import say


@click.command()
@folder_option
@host_option
@port_option
@embedder_option
@qdrant_option
@purge_after_option
def serve(
    data: str,
    host: str,
    port: int,
    embedder: str | None,
    qdrant_url: str | None,
    purge_after_s: float,
) -> None:
    """Serve a data folder over gRPC until stopped."""
    with until_stopped():
        from grainmesh_router import standalone

        with standalone.serve(
            data,
            host=host,
            port=port,
            embedder=embedder,
            qdrant_url=qdrant_url,
            purge_after=purge_after_s,
        ) as address:
            say(f"listening on {address}")
            idle()


@click.command()
@click.option("--nodes", metavar="HOST:PORT,…", required=True, help="Some nodes of the cluster.")
@host_option
@port_option
@max_calls_option
def router(nodes: str, host: str, port: int, max_calls: int) -> None:
    """Run a router for a cluster until stopped."""
    with until_stopped():
        from grainmesh_api.addresses import parse_list
        from grainmesh_router.serving import serve_router

        with serve_router(parse_list(nodes, "nodes"), host, port, max_calls) as address:
            say(f"listening on {address}")
            idle()
