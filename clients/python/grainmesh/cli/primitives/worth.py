"""The commands for feedback, worth and decay."""

from typing import TYPE_CHECKING

import click

from grainmesh.cli.store import Store, reading, writing
from grainmesh.cli.text import print_json, say
from grainmesh.cli.times import duration_text, named_duration, time_text

if TYPE_CHECKING:
    from grainmesh import Client, Worth


@click.command()
@click.argument("address")
@click.argument("outcome", type=click.Choice(["success", "failure"]))
@writing
def feedback(store: Store, address: str, outcome: str, namespace: str, as_json: bool) -> None:
    """Record that using a grain went well or badly."""
    with store.open() as db:
        _show_worth(db.feedback(address, outcome == "success", namespace=namespace), as_json)


@click.command()
@click.argument("address")
@reading
def worth(store: Store, address: str, namespace: str, as_json: bool) -> None:
    """Show a grain's successes, failures and decay."""
    with store.open() as db:
        _show_worth(db.worth(address, namespace=namespace), as_json)


def _show_worth(found: Worth, as_json: bool) -> None:
    if as_json:
        print_json(found)
        return
    from grainmesh.cli import tables

    tables.show_pairs(
        [
            ("successes", f"{found.successes:,}"),
            ("failures", f"{found.failures:,}"),
            ("worth", f"{found.value:.2f}, and at least {found.lower_bound:.2f} (Wilson, 95%)"),
            ("activation", f"{found.activation:.2f}"),
            ("last used", time_text(found.used_at) if found.used_at else "never"),
        ]
    )


@click.group()
def decay() -> None:
    """Set how fast unused grains lose rank. Decay never deletes."""


@decay.command()
@reading
def show(store: Store, namespace: str, as_json: bool) -> None:
    """Show a namespace's half-lives and strength."""
    with store.open() as db:
        _show_decay(db, namespace, as_json)


@decay.command("set")
@click.argument("pairs", metavar="[PRIMITIVE=DURATION]...", nargs=-1)
@click.option(
    "--strength", type=float, help="The share of a score that decay can take. By default, 0.05."
)
@writing
def set_(
    store: Store, pairs: tuple[str, ...], strength: float | None, namespace: str, as_json: bool
) -> None:
    """Replace a namespace's half-lives and strength.

    What is not given goes back to its default.

    \b
      grainmesh decay set episode=7d fact=never --strength 0.2
    """
    if not pairs and strength is None:
        raise click.UsageError("give PRIMITIVE=DURATION or --strength; `decay reset` undoes both")
    form = "PRIMITIVE=DURATION, such as episode=7d"
    half_lives = dict(named_duration(pair, form, "never") for pair in pairs)
    with store.open() as db:
        db.set_decay(half_lives, strength=strength, namespace=namespace)
        _show_decay(db, namespace, as_json)


@decay.command()
@writing
def reset(store: Store, namespace: str, as_json: bool) -> None:
    """Go back to the default settings."""
    with store.open() as db:
        db.set_decay(namespace=namespace)
        _show_decay(db, namespace, as_json)


def _show_decay(db: Client, namespace: str, as_json: bool) -> None:
    found = db.get_decay(namespace=namespace)
    if as_json:
        print_json(found)
        return
    from grainmesh.cli import tables

    rows = ((name, duration_text(span) or "never") for name, span in found.half_lives.items())
    tables.show_rows(("primitive", "half-life"), rows)
    say(f"Strength: {found.strength:g}")
