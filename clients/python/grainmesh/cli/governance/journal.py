"""The journal commands."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import click

from grainmesh.cli.options import limit_option, text_option
from grainmesh.cli.store import Store, reading
from grainmesh.cli.text import notice, print_json, say
from grainmesh.cli.times import time_text
from grainmesh_api.errors import Error

if TYPE_CHECKING:
    from grainmesh_api.governance import JournalEntry


@click.group()
def journal() -> None:
    """Read and verify who changed what, and when."""


@journal.command()
@click.option("--after", metavar="SEQ", default=0, help="Start after the entry with this number.")
@limit_option
@reading
def read(store: Store, after: int, limit: int | None, namespace: str, as_json: bool) -> None:
    """Print a namespace's changes, oldest first.

    A line has the entry's number, time and actor, the kind of change, the address and a detail.
    """
    with store.open() as db:
        entries = islice(db.journal.read(after=after, namespace=namespace), limit)
        if as_json:
            print_json(list(entries))
            return
        # Line by line, since a table would have to hold the whole journal first.
        entry = None
        for entry in entries:
            for line in _lines(entry):
                say(line)
    if entry is None:
        notice(f"The journal of {namespace!r} has no entry after {after}.")


def _lines(entry: JournalEntry) -> Iterator[str]:
    # Names are quoted, so that none can pass for an erased one.
    actor = "(erased)" if entry.actor is None else repr(entry.actor) if entry.actor else "-"
    start = f"{entry.seq:>6}  {time_text(entry.time_ms):<24}  {actor:<16}"
    for change in entry.changes:
        yield f"{start}  {change.kind:<10}  {change.hash}  {change.detail}".rstrip()


@journal.command()
@reading
def head(store: Store, namespace: str, as_json: bool) -> None:
    """Print the journal's end, to be saved elsewhere."""
    with store.open() as db:
        end = db.journal.head(namespace=namespace)
    print_json({"namespace": namespace, "head": end}) if as_json else say(end)


@journal.command()
@text_option("--head", "saved", metavar="HEAD", help="A head saved earlier, which it must contain.")
@reading
def verify(store: Store, saved: str | None, namespace: str, as_json: bool) -> None:
    """Check the journal's chain.

    Exits with 1 on a problem. Only --head exposes a journal that was rewritten as a whole.
    """
    with store.open() as db:
        audit = db.journal.verify(saved, namespace=namespace)
    if as_json:
        print_json(audit)
    else:
        sound = f"The journal is sound. Entries: {audit.entries:,}. Head: {audit.head}"
        for line in audit.problems or [sound]:
            say(line)
    if not audit:
        raise Error(f"the journal of {namespace!r} does not verify")
