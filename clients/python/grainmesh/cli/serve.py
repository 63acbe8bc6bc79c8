"""The serve command."""

import signal
import time
from contextlib import suppress

import click

from grainmesh.cli.options import embedder_option, folder_option, qdrant_option
from grainmesh.cli.text import say

_SIGNAL_POLL_S = 0.2


@click.command()
@folder_option
@click.option("--host", default="127.0.0.1", show_default=True, help="A loopback address.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=7410, show_default=True, help="0 picks one."
)
@embedder_option
@qdrant_option
def serve(data: str, host: str, port: int, embedder: str | None, qdrant_url: str | None) -> None:
    """Serve a data folder over gRPC until stopped."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        from grainmesh_router import standalone

        with standalone.serve(
            data, host=host, port=port, embedder=embedder, qdrant_url=qdrant_url
        ) as address:
            say(f"listening on {address}")
            while True:
                # A signal that lands on one of gRPC's threads does not wake this one.
                time.sleep(_SIGNAL_POLL_S)
