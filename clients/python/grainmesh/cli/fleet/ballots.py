"""The ballot commands."""

from itertools import islice
from typing import Any

import click

from grainmesh.cli.fleet.carried import Carried, with_carried_write
from grainmesh.cli.options import limit_option, reason_option, text_option
from grainmesh.cli.store import Store, reading, writing
from grainmesh.cli.text import print_json, print_list, say
from grainmesh.cli.times import DURATION, TIME

_ballot_argument = click.argument("address", metavar="BALLOT")


@click.group()
def ballot() -> None:
    """Decide on a claim or a write by vote."""


@ballot.command("open")
@click.argument("claim", required=False)
@click.option(
    "--voter",
    "voters",
    metavar="IDENTITY",
    multiple=True,
    required=True,
    help="Who may vote. May be repeated.",
)
@click.option(
    "--threshold", metavar="N", type=int, help="How many must agree. By default, a majority."
)
@text_option("--about", metavar="ADDRESS", help="The grain that the ballot is about.")
@click.option("--deadline", type=TIME, help="It fails at this time, such as 2027-01-15T10:00Z.")
@click.option("--duration", type=DURATION, help="It fails after this long, such as 10m.")
@with_carried_write
@writing
def open_(
    store: Store, claim: str | None, carried: Carried, namespace: str, as_json: bool, **terms: Any
) -> None:
    """Open a ballot and print its address.

    CLAIM is text or a JSON object. A write that the ballot carries happens only if it passes.

    \b
      grainmesh ballot open "ship v2" --voter ann --voter bob --voter cy
      grainmesh ballot open --supersede ADDRESS -f object=tea --voter ann
    """
    from grainmesh.cli.arguments import json_argument
    from grainmesh.cli.fleet import ballot_views

    proposed = json_argument("claim", claim) if claim and claim.startswith("{") else claim
    with store.open(creates=True) as db:
        write = carried.write(db, namespace)
        opened = db.ballots.open(proposed, write=write, namespace=namespace, **terms)
    print_json(ballot_views.document(opened)) if as_json else say(opened.id)


@ballot.command()
@_ballot_argument
@click.argument("answer", type=click.Choice(["yes", "no"]))
@reason_option
@writing
def vote(
    store: Store, address: str, answer: str, reason: str, namespace: str, as_json: bool
) -> None:
    """Vote, as the identity that --as names."""
    from grainmesh.cli.fleet import ballot_views

    store.require_identity("the voter")
    with store.open() as db:
        after = db.ballots.vote(address, agree=answer == "yes", reason=reason, namespace=namespace)
    print_json(ballot_views.document(after)) if as_json else ballot_views.show_standing(after)


@ballot.command()
@_ballot_argument
@reading
def show(store: Store, address: str, namespace: str, as_json: bool) -> None:
    """Show a ballot's terms, and who voted how and why."""
    from grainmesh.cli.fleet import ballot_views

    with store.open() as db:
        found = db.ballots.get(address, namespace=namespace)
        if as_json:
            print_json(ballot_views.document(found))
        else:
            votes = db.get_many([*found.agreeing, *found.dissenting], namespace=namespace)
            ballot_views.show_ballot(found, votes)


@ballot.command()
@_ballot_argument
@click.option("--timeout", type=DURATION, help="Give up after this long, such as 30s.")
@reading
def wait(store: Store, address: str, timeout: float | None, namespace: str, as_json: bool) -> None:
    """Wait until a ballot is decided.

    Exits with 1 if it failed, or if the write that it carried was refused.
    """
    from grainmesh.cli.fleet import ballot_views

    with store.open() as db:
        found = db.ballots.get(address, namespace=namespace)
        if store.data and not (found.outcome or found.deadline or timeout):
            cause = "nobody can vote while this command has the folder open"
            raise click.UsageError(f"{cause}; share it with `grainmesh serve`, and use --server")
        found = db.ballots.wait(found, timeout=timeout, namespace=namespace)
    print_json(ballot_views.document(found)) if as_json else ballot_views.show_standing(found)
    if not found.passed or found.refusal:
        raise click.exceptions.Exit(1)


@ballot.command("list")
@click.option("--decided", is_flag=True, help="List the decided ballots instead.")
@limit_option
@reading
def list_(store: Store, decided: bool, limit: int | None, namespace: str, as_json: bool) -> None:
    """List the open ballots, newest first."""
    from grainmesh.cli.fleet import ballot_views

    with store.open() as db:
        found = list(islice(db.ballots.list(decided=decided, namespace=namespace), limit))
    nothing = f"No ballot is {'decided' if decided else 'open'} in the namespace {namespace!r}."
    print_list(found, as_json, ballot_views.document, ballot_views.show_list, nothing)
