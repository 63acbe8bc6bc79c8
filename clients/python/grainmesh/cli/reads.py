"""The commands that only read."""

from typing import TYPE_CHECKING, Any

import click

from grainmesh.cli.moments import moment_options
from grainmesh.cli.options import Store, json_option, namespace_option, primitive_option, with_store
from grainmesh.cli.text import counted, notice, print_json
from grainmesh_api import documents

if TYPE_CHECKING:
    from grainmesh_api.calls import Mode
    from grainmesh_api.primitives import Primitive


@click.command()
@click.argument("address")
@with_store
@namespace_option
@json_option
def get(store: Store, address: str, namespace: str, as_json: bool) -> None:
    """Show the grain at an address, in full."""
    from grainmesh.cli import tables

    with store.open() as db:
        grain = db.get(address, namespace=namespace)
    if as_json:
        print_json(documents.of_grain(grain))
    else:
        tables.show_grain(grain)


@click.command()
@click.argument("query", required=False)
@with_store
@namespace_option
@click.option(
    "--also", metavar="NAME", multiple=True, help="Search this namespace too. May be repeated."
)
@click.option("--type", "type_name", metavar="TYPE", help="Only grains of this type.")
@primitive_option
@click.option("-k", "--k", default=10, show_default=True, help="How many grains.")
@click.option(
    "--mode",
    type=click.Choice(["hybrid", "keyword", "vector"]),
    default="hybrid",
    show_default=True,
    help="Which indexes rank the grains.",
)
@click.option("--where", metavar="JSON", help='A filter, such as {"importance": {"gt": 0.5}}.')
@click.option("--vector", metavar="JSON", help="Search with this vector, a list of numbers.")
@moment_options
@click.option("--explain", is_flag=True, help="Show the parts of each score.")
@json_option
def recall(
    store: Store,
    query: str | None,
    namespace: str,
    also: tuple[str, ...],
    type_name: str | None,
    primitive: Primitive | None,
    k: int,
    mode: Mode,
    where: str | None,
    vector: str | None,
    moment: dict[str, Any],
    explain: bool,
    as_json: bool,
) -> None:
    """Find the grains that best match QUERY, or the newest."""
    from grainmesh.cli import tables
    from grainmesh.cli.arguments import json_argument

    conditions, numbers = json_argument("--where", where), json_argument("--vector", vector)
    query = query and query.strip()
    embeds = bool(query) and mode != "keyword" and not vector and store.has_model()
    with store.open(embeds=embeds) as db:
        hits = db.recall(
            query,
            type=type_name,
            primitive=primitive,
            k=k,
            mode=mode,
            where=conditions,
            vector=numbers,
            namespace="default" if also else namespace,
            namespaces=[namespace, *also] if also else None,
            **moment,
            explain=explain,
        )
    if as_json:
        print_json([documents.of_hit(hit) for hit in hits])
    elif hits:
        tables.show_hits(hits, scored=bool(query or vector))
    else:
        notice(f"No grain matches in the namespace {namespace!r}.")
    if hits.pending:
        waiting = counted(hits.pending, "grain")
        notice(f"Vectors are still pending for {waiting}; only keywords find those until then.")


@click.command()
@click.argument("address")
@with_store
@namespace_option
@json_option
def history(store: Store, address: str, namespace: str, as_json: bool) -> None:
    """Show every version of a grain, oldest first."""
    from grainmesh.cli import tables

    with store.open() as db:
        versions = db.history(address, namespace=namespace)
    if as_json:
        print_json([documents.of_grain(grain) for grain in versions])
    else:
        tables.show_history(versions)


@click.command()
@with_store
@json_option
def namespaces(store: Store, as_json: bool) -> None:
    """List the namespaces with their counts."""
    from grainmesh.cli import tables

    with store.open() as db:
        found = db.namespaces()
    if as_json:
        print_json([documents.of_namespace(namespace) for namespace in found])
    elif found:
        tables.show_namespaces(found)
    else:
        notice("The store is empty.")
