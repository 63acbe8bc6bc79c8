"""The watch command."""

from typing import TYPE_CHECKING

import click

from grainmesh.cli.daemons import until_stopped
from grainmesh.cli.options import Store, namespace_option, primitive_option, with_store
from grainmesh.cli.text import print_json, say
from grainmesh_api import documents

if TYPE_CHECKING:
    from grainmesh_api.calls import ChangeKind
    from grainmesh_api.primitives import Primitive


@click.command()
@with_store
@namespace_option
@click.option("--cursor", help='Start after this cursor, or "now". By default, at the beginning.')
@click.option("--type", "type_name", metavar="TYPE", help="Only grains of this type.")
@primitive_option
@click.option("--where", metavar="JSON", help="Only grains that pass this filter.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(["added", "superseded", "forgotten", "verified"]),
    help="Only changes of this kind. May be repeated.",
)
@click.option("--limit", type=click.IntRange(1), help="Exit after this many changes.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each change.")
def watch(
    store: Store,
    namespace: str,
    cursor: str | None,
    type_name: str | None,
    primitive: Primitive | None,
    where: str | None,
    kinds: tuple[ChangeKind, ...],
    limit: int | None,
    as_json: bool,
) -> None:
    """Print a namespace's changes as they happen."""
    from itertools import islice

    from grainmesh.cli import tables
    from grainmesh.cli.arguments import json_argument

    conditions = json_argument("--where", where)
    with until_stopped(), store.open() as db:
        changes = db.watch(
            cursor,
            type=type_name,
            primitive=primitive,
            where=conditions,
            kinds=kinds,
            namespace=namespace,
        )
        for change in islice(changes, limit):
            if as_json:
                print_json(documents.of_change(change), indent=0)
            else:
                what = (
                    f"{change.grain.type}: {tables.headline(change.grain)}" if change.grain else ""
                )
                say(f"{change.cursor}  {change.kind:<10}  {change.hash}  {what}".rstrip())
