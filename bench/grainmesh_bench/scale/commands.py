"""The commands of this suite. Each imports its measurements when it runs, to keep --help quick."""

from pathlib import Path

import click

from grainmesh_bench.options import (
    count_option,
    json_option,
    scratch_option,
    seed_option,
    some_of_option,
)


@click.command()
@count_option("--small", 100_000, "Grains in the store at first.", least=200)
@count_option("--factor", 10, "How many times larger it grows.", least=2)
@count_option("--calls", 500, "In each row, at most.", least=20)
@some_of_option("--shape", "shapes", "spread", "tiny", "single")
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
@count_option("--grains", 10_000, "In the namespace that is recalled.")
@count_option("--imported", 100_000, "Grains in the imported file.")
@count_option("--rate", 200, "Recalls a second.")
@count_option("--seconds", 5, "Of recall before the import starts.")
@some_of_option("--store", "stores", "server", "embedded")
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
@count_option("--grains", 1_000_000, "In the store before the load starts.")
@count_option("--seconds", 600, "Of load. The first third is the warm-up.")
@count_option("--rate", 200, "Steps a second: recall, get, newest, add, supersede and forget.")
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
@count_option("--cells", 3, "To compare with one.", least=2)
@count_option("--grains", 20_000, "Written in batches, for each cell.")
@count_option("--calls", 1_000, "Single adds, and recalls.")
@count_option("--settle-ms", 1_500, "The wait for background work after each kind of call.")
@count_option(
    "--checkpoint-grains", 100_000, "Added before a node is wiped; 0 skips that.", least=0
)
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
