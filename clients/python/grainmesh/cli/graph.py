"""`grainmesh graph`: triples, walks, paths, links and conflicts."""

from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from grainmesh.cli.moments import moment_options, time_options
from grainmesh.cli.options import Command, limit_option, text_option, where_option
from grainmesh.cli.store import Store, reading
from grainmesh.cli.text import notice, print_json, print_list
from grainmesh_api import documents

if TYPE_CHECKING:
    from grainmesh_api.graph import Subgraph


_CUTS = {
    "limit": "it reached --limit",
    "per_node": "some nodes have more edges than --per-node",
    "size": "the names fill a whole reply",
    "work": "it read as many grains as one call may",
}


def _or_all(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> Any:
    return given or None


_subject_option = text_option("--subject", "-s", metavar="NAME", help="Only beliefs about this.")
_relation_option = text_option("--relation", "-r", metavar="NAME", help="Only this relation.")
_exact_option = click.option("--exact-names", is_flag=True, help="Do not follow aliases.")
_direction_option = click.option(
    "--direction",
    type=click.Choice(["out", "in", "both"]),
    default="both",
    show_default=True,
    help="Which way to follow edges.",
)
_relations_option = click.option(
    "--relation",
    "-r",
    "relations",
    metavar="NAME",
    multiple=True,
    callback=_or_all,
    help="Only this relation. May be repeated.",
)
_through_option = click.option(
    "--through",
    type=click.Choice(["belief", "link", "member", "about"]),
    multiple=True,
    callback=_or_all,
    help="Only this kind of edge. May be repeated. By default, all but about.",
)


def _step_options(command: Command) -> Command:
    options = (_exact_option, where_option, _through_option, _relations_option, _direction_option)
    command = moment_options(command)
    for option in options:
        command = option(command)
    return command


def _show(found: Subgraph, as_json: bool, nothing: str) -> None:
    from grainmesh.cli import graph_views

    if as_json:
        print_json(graph_views.of_subgraph(found))
    elif found.edges:
        graph_views.show_edges(found)
    elif not found.cut:
        notice(nothing)
    if found.cut:
        notice(f"The search was cut short: {_CUTS[found.cut]}.")


@click.group()
def graph() -> None:
    """Follow beliefs and links as a graph."""


@graph.command()
@reading
@_subject_option
@_relation_option
@text_option("--object", "-o", metavar="NAME", help="Only beliefs with this object.")
@where_option
@_exact_option
@moment_options
@limit_option
def triples(
    store: Store, limit: int | None, moment: dict[str, Any], as_json: bool, **asked: Any
) -> None:
    """List beliefs by subject, relation and object, newest first."""
    from grainmesh.cli.graph_views import show_beliefs

    with store.open() as db:
        found = islice(db.graph.triples(**asked, **moment), limit)
        print_list(found, as_json, documents.of_grain, show_beliefs, "No belief matches.")


@graph.command()
@click.argument("start", nargs=-1, required=True)
@reading
@click.option("--depth", metavar="N", default=2, show_default=True, help="How many hops.")
@click.option(
    "--limit", metavar="N", default=1000, show_default=True, help="At most this many edges."
)
@click.option("--per-node", metavar="N", type=int, help="At most this many edges from one node.")
@_step_options
def walk(store: Store, moment: dict[str, Any], as_json: bool, **asked: Any) -> None:
    """Show what lies around START: names or addresses."""
    with store.open() as db:
        found = db.graph.walk(**asked, **moment)
    _show(found, as_json, "No edge leads from there.")


@graph.command()
@click.argument("source")
@click.argument("target")
@reading
@click.option(
    "--max-depth", metavar="N", default=6, show_default=True, help="The most edges in the path."
)
@click.option(
    "--limit", metavar="N", default=20_000, show_default=True, help="Give up after this many edges."
)
@_step_options
def path(store: Store, moment: dict[str, Any], as_json: bool, **asked: Any) -> None:
    """Show a shortest path from SOURCE to TARGET.

    Without --json, it exits with 1 if it finds none.
    """
    with store.open() as db:
        found = db.graph.path(**asked, **moment)
    if not (found or as_json):
        why = f"the search gave up, as {_CUTS[found.cut]}" if found.cut else "within --max-depth"
        raise click.ClickException(f"no path was found{';' if found.cut else ''} {why}")
    _show(found, as_json, "They are one node.")


@graph.command()
@click.argument("address")
@reading
@_direction_option
@_relations_option
@where_option
@moment_options
@limit_option
def links(
    store: Store,
    address: str,
    limit: int | None,
    moment: dict[str, Any],
    as_json: bool,
    **asked: Any,
) -> None:
    """List the links from and to the grain at ADDRESS."""
    from grainmesh.cli.graph_views import of_link, show_links

    with store.open() as db:
        found = islice(db.graph.links(address, **asked, **moment), limit)
        print_list(found, as_json, of_link, show_links, "No link matches.")


@graph.command()
@reading
@_subject_option
@_relation_option
@where_option
@_exact_option
@time_options
@limit_option
def conflicts(store: Store, limit: int | None, as_json: bool, **asked: Any) -> None:
    """List current beliefs that disagree on a subject and relation."""
    from grainmesh.cli.graph_views import of_disagreement, show_disagreements

    with store.open() as db:
        found = islice(db.graph.conflicts(**asked), limit)
        print_list(found, as_json, of_disagreement, show_disagreements, "No beliefs disagree.")
