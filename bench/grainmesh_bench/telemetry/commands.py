"""The `grainmesh bench telemetry` command."""

from pathlib import Path

import click

from grainmesh_bench.options import count_option, json_option, scratch_option, some_of_option


@click.command()
@some_of_option("--target", "targets", "embedded", "server", "cluster")
@count_option("--rounds", 12, "Of a side, each made of short turns.", least=2)
@click.option("--round-seconds", type=click.FloatRange(0.01, 60), default=0.5, show_default=True)
@scratch_option
@json_option
def telemetry(
    targets: tuple[str, ...], rounds: int, round_seconds: float, scratch: Path | None, as_json: bool
) -> None:
    """Measure what metrics and 1% of traces cost, in rounds that alternate with telemetry off."""
    from grainmesh_bench.scale.figures import show
    from grainmesh_bench.telemetry import suite

    show(suite.run(targets, suite.Plan(rounds, round_seconds), scratch), as_json)
