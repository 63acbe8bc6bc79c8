"""The purge command."""

import click

from grainmesh.cli.options import json_option, qdrant_option
from grainmesh.cli.store import Store, with_place
from grainmesh.cli.text import print_json, say


@click.command()
@with_place
@qdrant_option
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0),
    help="Stop waiting after this long. A server goes on; a folder needs the command again.",
)
@json_option
def purge(store: Store, timeout: float | None, as_json: bool) -> None:
    """Remove the bytes of all that was forgotten or erased."""
    with store.open() as db:
        db.purge(timeout=timeout)
    print_json({"purged": True}) if as_json else say("Purged.")
