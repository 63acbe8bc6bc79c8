"""The commands that find an entity by a name, and a reasoning by a question."""

from typing import Any

import click

from grainmesh import NotFound
from grainmesh.cli.options import parsed_option
from grainmesh.cli.store import Store, reading, writing
from grainmesh.cli.text import notice, print_json
from grainmesh.cli.writes import finish_writing
from grainmesh_api import documents


@click.group()
def entity() -> None:
    """Find an entity by any of its names, or give it more."""


@entity.command()
@click.argument("name")
@reading
def resolve(store: Store, name: str, namespace: str, as_json: bool) -> None:
    """Show the entity that has NAME as its name or as an alias."""
    from grainmesh.cli import tables

    with store.open() as db:
        found = db.primitives.resolve(name, namespace=namespace)
    if found is None:
        raise NotFound(f"no entity of the namespace {namespace!r} is called {name!r}")
    print_json(documents.of_grain(found)) if as_json else tables.show_grain(found)


@entity.command()
@click.argument("address")
@click.argument("aliases", metavar="ALIAS...", nargs=-1, required=True)
@writing
def alias(
    store: Store, address: str, aliases: tuple[str, ...], namespace: str, as_json: bool
) -> None:
    """Give an entity more names, and print its new address."""
    with store.open(embeds=True) as db:
        version = db.primitives.add_aliases(address, aliases, namespace=namespace)
        finish_writing(store, db, version, namespace, as_json)


@click.command()
@click.argument("question", default="")
@parsed_option("--vector", help="The question's vector, a list of numbers.")
@click.option(
    "--min-similarity",
    type=float,
    help="The lowest cosine between the questions. By default, 0.88.",
)
@click.option("--min-worth", type=float, help="Its worth must be above this. By default, 0.7.")
@click.option(
    "-k", "--k", metavar="N", default=1, show_default=True, help="List at most this many."
)
@reading
def reasoning(
    store: Store,
    question: str,
    vector: list[float] | None,
    namespace: str,
    as_json: bool,
    **terms: Any,
) -> None:
    """Find a reasoning with a similar question and a good record."""
    from grainmesh.cli import tables

    with store.open(embeds=vector is None and store.has_model()) as db:
        found = db.primitives.find_reasoning(question, vector=vector, namespace=namespace, **terms)
    if as_json:
        print_json(
            [
                {"similarity": r.similarity, "worth": r.worth, "grain": documents.of_grain(r.grain)}
                for r in found
            ]
        )
    elif found:
        rows = ((f"{r.similarity:.3g}, {r.worth.value:.2g}", r.grain) for r in found)
        tables.show_grains("similarity, worth", rows)
    else:
        notice(f"No reasoning of the namespace {namespace!r} is that similar and that good.")
