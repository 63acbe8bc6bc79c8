"""The expiry commands."""

from typing import TYPE_CHECKING

import click

from grainmesh.cli.confirmation import confirm, yes_option
from grainmesh.cli.store import Store, reading, writing
from grainmesh.cli.text import notice, print_json
from grainmesh.cli.times import duration_text, named_duration

if TYPE_CHECKING:
    from grainmesh import Client


@click.group()
def expiry() -> None:
    """Have grains erased some time after they were stored."""


@expiry.command()
@reading
def show(store: Store, namespace: str, as_json: bool) -> None:
    """Show how long each type stays in a namespace."""
    with store.open() as db:
        _show(db, namespace, as_json)


@expiry.command("set")
@click.argument("pairs", metavar="TYPE=DURATION...", nargs=-1, required=True)
@yes_option
@writing
def set_(store: Store, pairs: tuple[str, ...], yes: bool, namespace: str, as_json: bool) -> None:
    """Replace a namespace's expiries.

    Types that are not named no longer expire. Grains that are already older are erased at once.

    \b
      grainmesh expiry set event=30d observation=12h
    """
    spans = dict(named_duration(pair, "TYPE=DURATION, such as event=30d") for pair in pairs)
    with store.open() as db:
        if not yes:
            ages = ", ".join(pairs)
            confirm(f"Erase what is older than {ages} in the namespace {namespace!r}, from now on?")
        db.set_expiry(spans, namespace=namespace)
        _show(db, namespace, as_json)


@expiry.command()
@writing
def clear(store: Store, namespace: str, as_json: bool) -> None:
    """Let nothing in a namespace expire."""
    with store.open() as db:
        db.set_expiry({}, namespace=namespace)
        _show(db, namespace, as_json)


def _show(db: Client, namespace: str, as_json: bool) -> None:
    from grainmesh.cli import tables

    seconds = db.get_expiry(namespace=namespace)
    if as_json:
        print_json(seconds)
    elif seconds:
        rows = ((name, duration_text(span)) for name, span in seconds.items())
        tables.show_rows(("type", "stays for"), rows)
    else:
        notice(f"Nothing expires in the namespace {namespace!r}.")
