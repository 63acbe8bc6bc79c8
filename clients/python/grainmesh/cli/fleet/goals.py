"""The goal commands."""

from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from grainmesh.cli.options import addresses_option, fields_argument, limit_option, reason_option
from grainmesh.cli.store import Store, reading, writing
from grainmesh.cli.text import notice, print_json
from grainmesh.cli.writes import print_written
from grainmesh_api import documents

if TYPE_CHECKING:
    from grainmesh_api.fleet import GoalState

STATES = click.Choice(["active", "satisfied", "failed", "suspended"])

depends_option = addresses_option("--depends-on", "A goal or task that must be satisfied first.")


@click.group()
def goal() -> None:
    """Set goals and change their states."""


@goal.command()
@click.argument("description")
@fields_argument
@depends_option
@writing
def create(
    store: Store,
    description: str,
    words: tuple[str, ...],
    depends_on: tuple[str, ...],
    namespace: str,
    as_json: bool,
) -> None:
    """Add a goal and print its address.

    It starts suspended if it depends on one that is not satisfied.
    """
    from grainmesh.cli.arguments import fields_of

    fields = fields_of("goal", words)
    with store.open(creates=True) as db:
        new = db.goals.create(
            description, depends_on=depends_on, fields=fields, namespace=namespace
        )
        print_written(db, new, namespace, as_json)


@goal.command()
@click.argument("address")
@click.argument("state", metavar="STATE", type=STATES)
@fields_argument
@reason_option
@addresses_option("--evidence", "A grain that shows it to be satisfied.")
@writing
def move(
    store: Store,
    address: str,
    state: GoalState,
    words: tuple[str, ...],
    namespace: str,
    as_json: bool,
    **terms: Any,
) -> None:
    """Change a goal's state and print its new address.

    STATE is active, suspended, satisfied or failed. The last two are final.
    """
    from grainmesh.cli.arguments import fields_of

    fields = fields_of("goal", words)
    with store.open() as db:
        new = db.goals.move(address, state, fields=fields, namespace=namespace, **terms)
        print_written(db, new, namespace, as_json)


@goal.command()
@click.argument("address")
@reading
def show(store: Store, address: str, namespace: str, as_json: bool) -> None:
    """Show the latest version of a goal, given any."""
    from grainmesh.cli import tables

    with store.open() as db:
        grain = db.goals.get(address, namespace=namespace)
    print_json(documents.of_grain(grain)) if as_json else tables.show_grain(grain)


@goal.command("list")
@click.option(
    "--state", type=STATES, multiple=True, help="Only those in this state. May be repeated."
)
@limit_option
@reading
def list_(
    store: Store, state: tuple[str, ...], limit: int | None, namespace: str, as_json: bool
) -> None:
    """List the goals, tasks among them."""
    where = {"goal_state": {"in": list(state)}} if state else None
    list_goals(store, where, "goal_state", limit, namespace, as_json)


def list_goals(
    store: Store,
    where: dict[str, Any] | None,
    label_field: str,
    limit: int | None,
    namespace: str,
    as_json: bool,
) -> None:
    from grainmesh.cli import tables

    with store.open() as db:
        goals = db.scan(
            type="goal",
            where=where,
            include_expired=True,
            include_retracted=True,
            namespace=namespace,
        )
        found = list(islice(goals, limit))
    if as_json:
        print_json([documents.of_grain(grain) for grain in found])
    elif found:
        tables.show_grains(label_field, ((str(g.fields.get(label_field, "")), g) for g in found))
    else:
        notice(f"Nothing matches in the namespace {namespace!r}.")
