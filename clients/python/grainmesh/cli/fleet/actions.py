"""The action commands."""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from grainmesh.cli.options import addresses_option, fields_argument, limit_option, text_option
from grainmesh.cli.store import Store, reading, writing
from grainmesh.cli.text import notice, print_json, say
from grainmesh.cli.times import TIME
from grainmesh.cli.writes import print_written
from grainmesh_api import documents

if TYPE_CHECKING:
    from grainmesh import ActionRecord
    from grainmesh_api.fleet import ActionStatus

STATUSES = click.Choice(["planned", "executing", "blocked", "confirmed", "failed"])

_because_option = addresses_option("--because", "A grain that led to this.")
_resource_option = text_option("--resource", metavar="NAME", help="Only those on this resource.")
_tool_option = text_option("--tool", "tool_name", metavar="NAME", help="Only those of this tool.")
_before_option = click.option("--before", type=TIME, help="Only those last moved before this.")
_status_option = click.option(
    "--status",
    type=STATUSES,
    multiple=True,
    callback=lambda _context, _option, statuses: statuses or None,
    help="Only those with this status. May be repeated.",
)


@click.group()
def action() -> None:
    """Record what was planned, what came of it, and why."""


@action.command()
@click.argument("tool")
@fields_argument
@text_option("--resource", metavar="NAME", help="What it acts on.")
@_because_option
@writing
def plan(
    store: Store, tool: str, words: tuple[str, ...], namespace: str, as_json: bool, **terms: Any
) -> None:
    """Record a planned action and print its address.

    \b
      grainmesh action plan deploy input='{"version": 2}' --resource svc/api
    """
    from grainmesh.cli.arguments import fields_of

    fields = fields_of("action", words)
    with store.open(creates=True) as db:
        planned = db.actions.plan(tool, fields=fields, namespace=namespace, **terms)
        print_written(db, planned, namespace, as_json)


@action.command()
@click.argument("address")
@click.argument("status", metavar="STATUS", type=STATUSES)
@fields_argument
@_because_option
@writing
def move(
    store: Store,
    address: str,
    status: ActionStatus,
    words: tuple[str, ...],
    because: tuple[str, ...],
    namespace: str,
    as_json: bool,
) -> None:
    """Move an action on and print its new address.

    STATUS goes from planned to executing, and then to confirmed or failed. A planned action can
    also be blocked, and a blocked one planned again.

    \b
      grainmesh action move ADDRESS failed error="the health check timed out"
    """
    from grainmesh.cli.arguments import fields_of

    fields = fields_of("action", words)
    with store.open() as db:
        new = db.actions.move(address, status, because=because, fields=fields, namespace=namespace)
        print_written(db, new, namespace, as_json)


@action.command()
@_resource_option
@_status_option
@_tool_option
@reading
def last(store: Store, namespace: str, as_json: bool, **wanted: Any) -> None:
    """Show the last matching action, and what led to it.

    Exits with 1 if there is none.

    \b
      grainmesh action last --resource svc/api --status failed
    """
    from grainmesh.cli import tables

    with store.open() as db:
        record = db.actions.explain(namespace=namespace, **wanted)
    if record is None:
        print_json(None) if as_json else _tell_of_none(namespace)
        raise click.exceptions.Exit(1)
    if as_json:
        print_json(_document(record))
        return
    tables.show_grain(record.grain)
    if record.because:
        say("")
        tables.show_grains("because", ((str(n), why) for n, why in enumerate(record.because, 1)))


@action.command("list")
@_resource_option
@_status_option
@_tool_option
@_before_option
@limit_option
@reading
def list_(store: Store, limit: int | None, namespace: str, as_json: bool, **wanted: Any) -> None:
    """List actions, the most recently moved first."""
    with store.open() as db:
        _show(islice(db.actions.find(namespace=namespace, **wanted), limit), namespace, as_json)


@action.command()
@_resource_option
@_before_option
@click.option("--include-failed", is_flag=True, help="List those that failed too.")
@limit_option
@reading
def unconfirmed(
    store: Store, limit: int | None, namespace: str, as_json: bool, **wanted: Any
) -> None:
    """List the actions that are planned, executing or blocked."""
    with store.open() as db:
        records = db.actions.unconfirmed(namespace=namespace, **wanted)
        _show(islice(records, limit), namespace, as_json)


def _document(record: ActionRecord) -> dict[str, Any]:
    reasons = [documents.of_grain(grain) for grain in record.because]
    return {"grain": documents.of_grain(record.grain), "because": reasons}


def _show(records: Iterable[ActionRecord], namespace: str, as_json: bool) -> None:
    from grainmesh.cli import tables

    if as_json:
        print_json([_document(record) for record in records])
    elif rows := [(record.grain.fields["action_status"], record.grain) for record in records]:
        tables.show_grains("status", rows)
    else:
        _tell_of_none(namespace)


def _tell_of_none(namespace: str) -> None:
    notice(f"No action matches in the namespace {namespace!r}.")
