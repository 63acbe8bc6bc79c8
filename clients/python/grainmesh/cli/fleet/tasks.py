"""The task commands."""

from typing import TYPE_CHECKING, Any

import click

from grainmesh.cli.fleet.goals import depends_option, list_goals
from grainmesh.cli.options import fields_argument, limit_option, reason_option, text_option
from grainmesh.cli.store import Store, reading, writing
from grainmesh.cli.text import notice, print_json, say
from grainmesh.cli.times import DURATION, time_text
from grainmesh.cli.writes import print_written
from grainmesh_api import documents

if TYPE_CHECKING:
    from grainmesh import Claim
    from grainmesh_api.fleet import TaskMove

MOVES = click.Choice(["completed", "blocked", "delegated", "cancelled", "pending"])
STATUSES = click.Choice(["in_progress", *MOVES.choices])

_lease_option = click.option("--lease", type=DURATION, help="Hold it this long. By default, 60s.")


@click.group()
def task() -> None:
    """Share out work: each task goes to one agent at a time."""


@task.command()
@click.argument("description")
@fields_argument
@text_option("--queue", metavar="NAME", help="The queue to put it in.")
@click.option("--priority", metavar="N", type=int, help="Lower is claimed first. By default, 3.")
@depends_option
@writing
def create(
    store: Store,
    description: str,
    words: tuple[str, ...],
    namespace: str,
    as_json: bool,
    **terms: Any,
) -> None:
    """Add a task to the pool and print its address."""
    from grainmesh.cli.arguments import fields_of

    fields = fields_of("goal", words)
    with store.open(creates=True) as db:
        new = db.tasks.create(description, fields=fields, namespace=namespace, **terms)
        print_written(db, new, namespace, as_json)


@task.command()
@click.argument("address", required=False)
@text_option("--queue", metavar="NAME", help="The queue to take it from.")
@_lease_option
@writing
def claim(store: Store, address: str | None, namespace: str, as_json: bool, **terms: Any) -> None:
    """Take the next ready task, or the one at ADDRESS.

    Prints the claim's address, to renew or move it by. Exits with 1 if no task is ready.
    """
    store.require_identity("the agent")
    with store.open() as db:
        taken = db.tasks.claim(address, namespace=namespace, **terms)
    if taken is None:
        print_json(None) if as_json else notice(f"No task is ready in the namespace {namespace!r}.")
        raise click.exceptions.Exit(1)
    _print_claim(taken, as_json)


@task.command()
@click.argument("address", metavar="CLAIM")
@_lease_option
@writing
def renew(store: Store, address: str, lease: float | None, namespace: str, as_json: bool) -> None:
    """Extend a lease.

    If that fails, the agent no longer holds the task, and must stop work on it.
    """
    store.require_identity("the agent")
    with store.open() as db:
        _print_claim(db.tasks.renew(address, lease=lease, namespace=namespace), as_json)


def _print_claim(taken: Claim, as_json: bool) -> None:
    if as_json:
        print_json(taken)
    else:
        say(taken.hash)
        notice(_lease_text(taken.lease_until))


def _lease_text(until_ms: int) -> str:
    return f"The lease ends at {time_text(until_ms)}."


@task.command()
@click.argument("address")
@click.argument("status", metavar="STATUS", type=MOVES)
@fields_argument
@text_option("--delegate-to", metavar="IDENTITY", help="The agent that it is delegated to.")
@reason_option
@writing
def move(
    store: Store,
    address: str,
    status: TaskMove,
    words: tuple[str, ...],
    namespace: str,
    as_json: bool,
    **terms: Any,
) -> None:
    """Move a task on and print its new address.

    STATUS is completed, blocked, delegated, cancelled, or pending to give it back.
    """
    from grainmesh.cli.arguments import fields_of

    if status != "cancelled":
        store.require_identity("the agent")
    fields = fields_of("goal", words)
    with store.open() as db:
        new = db.tasks.move(address, status, fields=fields, namespace=namespace, **terms)
        print_written(db, new, namespace, as_json)


@task.command()
@click.argument("address")
@reading
def show(store: Store, address: str, namespace: str, as_json: bool) -> None:
    """Show the latest version of a task, and its lease."""
    from grainmesh.cli import tables

    with store.open() as db:
        found = db.tasks.get(address, namespace=namespace)
    if as_json:
        print_json({"grain": documents.of_grain(found.grain), "lease_until": found.lease_until})
        return
    tables.show_grain(found.grain)
    if found.lease_until:
        say("")
        say(_lease_text(found.lease_until))


@task.command("list")
@click.option(
    "--status", type=STATUSES, multiple=True, help="Only those with this status. May be repeated."
)
@text_option("--queue", metavar="NAME", help="Only those in this queue.")
@limit_option
@reading
def list_(
    store: Store,
    status: tuple[str, ...],
    queue: str | None,
    limit: int | None,
    namespace: str,
    as_json: bool,
) -> None:
    """List the tasks."""
    where: dict[str, Any] = {"task_status": {"in": list(status or STATUSES.choices)}}
    if queue:
        where["task_queue"] = queue
    list_goals(store, where, "task_status", limit, namespace, as_json)
