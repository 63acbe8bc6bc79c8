"""The `grainmesh bench graph` command."""

from pathlib import Path

import click

from grainmesh_bench.options import json_option, scratch_option, seed_option


@click.command()
@click.option(
    "--small", type=click.IntRange(1_000), default=2_000, show_default=True, help="Grains."
)
@click.option(
    "--factor", type=click.IntRange(2), default=100, show_default=True, help="Times as many, then."
)
@click.option("--calls", type=click.IntRange(1), default=100, show_default=True, help="Of each.")
@seed_option
@scratch_option
@json_option
def graph(
    small: int, factor: int, calls: int, seed: int, scratch: Path | None, as_json: bool
) -> None:
    """Time walks, paths, links and time queries in namespaces of two sizes, with hubs."""
    from grainmesh_bench.graph import suite
    from grainmesh_bench.scale.figures import show

    show(suite.run(small, small * factor, calls, seed, scratch), as_json)
