"""The commands that only read."""

from typing import TYPE_CHECKING, Any

import click

from grainmesh.cli.moments import moment_options
from grainmesh.cli.options import (
    json_option,
    namespace_option,
    parsed_option,
    primitive_option,
    type_option,
    where_option,
)
from grainmesh.cli.store import Store, reading, with_store
from grainmesh.cli.text import counted, notice, print_json, print_list
from grainmesh_api import documents

if TYPE_CHECKING:
    from grainmesh_api.calls import Mode
    from grainmesh_api.primitives import Primitive


@click.command()
@click.argument("address")
@reading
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
@type_option
@primitive_option
@click.option(
    "-k", "--k", metavar="N", default=10, show_default=True, help="How many, up to 1,000."
)
@click.option(
    "--mode",
    type=click.Choice(["hybrid", "keyword", "vector"]),
    default="hybrid",
    show_default=True,
    help="Which indexes rank the grains.",
)
@where_option
@parsed_option("--vector", help="Search with this vector, a list of numbers.")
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
    where: dict[str, Any] | None,
    vector: list[float] | None,
    moment: dict[str, Any],
    explain: bool,
    as_json: bool,
) -> None:
    """Find the grains that best match QUERY, or the newest."""
    from grainmesh.cli import tables

    query = query and query.strip()
    embeds = bool(query) and mode != "keyword" and vector is None and store.has_model()
    with store.open(embeds=embeds) as db:
        hits = db.recall(
            query,
            type=type_name,
            primitive=primitive,
            k=k,
            mode=mode,
            where=where,
            vector=vector,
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
@reading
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
    print_list(
        found, as_json, documents.of_namespace, tables.show_namespaces, "The store is empty."
    )
