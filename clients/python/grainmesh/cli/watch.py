"""The watch command."""

from typing import TYPE_CHECKING, Any

import click

from grainmesh.cli.daemons import until_stopped
from grainmesh.cli.options import namespace_option, primitive_option, type_option, where_option
from grainmesh.cli.store import Store, with_store
from grainmesh.cli.text import print_json, say
from grainmesh_api import documents

if TYPE_CHECKING:
    from grainmesh_api.calls import ChangeKind
    from grainmesh_api.primitives import Primitive


@click.command()
@with_store
@namespace_option
@click.option(
    "--cursor",
    metavar="CURSOR",
    help='Start after this cursor, or "now". By default, at the beginning.',
)
@type_option
@primitive_option
@where_option
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(["added", "superseded", "forgotten", "verified"]),
    help="Only changes of this kind. May be repeated.",
)
@click.option("--limit", metavar="N", type=click.IntRange(1), help="Exit after this many changes.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each change.")
def watch(
    store: Store,
    namespace: str,
    cursor: str | None,
    type_name: str | None,
    primitive: Primitive | None,
    where: dict[str, Any] | None,
    kinds: tuple[ChangeKind, ...],
    limit: int | None,
    as_json: bool,
) -> None:
    """Print a namespace's changes as they happen."""
    from itertools import islice

    from grainmesh.cli import tables

    with until_stopped(), store.open() as db:
        changes = db.watch(
            cursor,
            type=type_name,
            primitive=primitive,
            where=where,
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
