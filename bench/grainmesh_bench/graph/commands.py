"""The `grainmesh bench graph` command."""

from pathlib import Path

import click

from grainmesh_bench.options import count_option, json_option, scratch_option, seed_option


@click.command()
@count_option("--small", 2_000, "Grains.", least=1_000)
@count_option("--factor", 100, "Times as many, then.", least=2)
@count_option("--calls", 100, "Of each.")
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
