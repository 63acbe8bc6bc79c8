"""The commands of this suite. Each imports its measurements when it runs, to keep --help quick."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from grainmesh_bench.options import json_option, scratch_option, seed_option

F = TypeVar("F", bound=Callable[..., Any])


def _count(name: str, default: int, help: str, least: int = 1) -> Callable[[F], F]:
    kind = click.IntRange(least)
    return click.option(name, type=kind, default=default, show_default=True, help=help)


def _some_of(name: str, plural: str, *choices: str) -> Callable[[F], F]:
    kind, help = click.Choice(choices), "May be repeated. By default, all."
    return click.option(name, plural, type=kind, multiple=True, default=choices, help=help)


@click.command()
@_count("--small", 100_000, "Grains in the store at first.", least=200)
@_count("--factor", 10, "How many times larger it grows.", least=2)
@_count("--calls", 500, "In each row, at most.", least=20)
@_some_of("--shape", "shapes", "spread", "tiny", "single")
@click.option("--files/--no-files", default=True, help="Export and import the first shape's store.")
@seed_option
@scratch_option
@json_option
def growth(
    small: int,
    factor: int,
    calls: int,
    shapes: tuple[str, ...],
    files: bool,
    seed: int,
    scratch: Path | None,
    as_json: bool,
) -> None:
    """Compare a store's costs before and after it grows, and measure its memory and start.

    It grows by namespaces of 1,000 grains (spread) or of 20 (tiny), or within one (single).
    """
    from grainmesh_bench.scale.figures import show
    from grainmesh_bench.scale.growth import suite
    from grainmesh_bench.scale.growth.loading import Plan
    from grainmesh_bench.scale.growth.shapes import GROUP

    if small % GROUP:
        raise click.BadParameter(f"must be a multiple of {GROUP}", param_hint="--small")
    show(suite.run(Plan(small, small * factor, calls, seed), shapes, files, scratch), as_json)


@click.command()
@_count("--grains", 10_000, "In the namespace that is recalled.")
@_count("--imported", 100_000, "Grains in the imported file.")
@_count("--rate", 200, "Recalls a second.")
@_count("--seconds", 5, "Of recall before the import starts.")
@_some_of("--store", "stores", "server", "embedded")
@seed_option
@scratch_option
@json_option
def fairness(
    grains: int,
    imported: int,
    rate: int,
    seconds: int,
    stores: tuple[str, ...],
    seed: int,
    scratch: Path | None,
    as_json: bool,
) -> None:
    """Time recall in one namespace, alone and during a bulk import into another."""
    from grainmesh_bench.scale import fairness as suite
    from grainmesh_bench.scale.figures import show

    show(suite.run(suite.Plan(grains, imported, rate, seconds, seed), stores, scratch), as_json)


@click.command()
@_count("--grains", 1_000_000, "In the store before the load starts.")
@_count("--seconds", 600, "Of load. The first third is the warm-up.")
@_count("--rate", 200, "Steps a second: recall, get, newest, add, supersede and forget.")
@seed_option
@scratch_option
@json_option
def soak(
    grains: int, seconds: int, rate: int, seed: int, scratch: Path | None, as_json: bool
) -> None:
    """Follow a large server's memory under a steady mixed load."""
    from grainmesh_bench.scale import soak as suite
    from grainmesh_bench.scale.figures import show

    show(suite.run(suite.Plan(grains, seconds, rate, seed), scratch), as_json)


@click.command("scale-out")
@_count("--cells", 3, "To compare with one.", least=2)
@_count("--grains", 20_000, "Written in batches, for each cell.")
@_count("--calls", 1_000, "Single adds, and recalls.")
@_count("--settle-ms", 1_500, "The wait for background work after each kind of call.")
@_count("--checkpoint-grains", 100_000, "Added before a node is wiped; 0 skips that.", least=0)
@seed_option
@json_option
def scale_out(
    cells: int,
    grains: int,
    calls: int,
    settle_ms: int,
    checkpoint_grains: int,
    seed: int,
    as_json: bool,
) -> None:
    """Compare a cluster's CPU time for a grain with one cell and several, and model capacity.

    The model gives each process a core of its own, and leaves out disks and the network.
    """
    from grainmesh_bench.scale import scale_out as suite
    from grainmesh_bench.scale.figures import show

    plan = suite.Plan(cells, grains, calls, settle_ms / 1000, checkpoint_grains, seed)
    show(suite.run(plan), as_json)


COMMANDS: list[click.Command] = [growth, fairness, soak, scale_out]
