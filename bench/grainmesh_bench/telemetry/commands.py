"""The `grainmesh bench telemetry` command."""

from pathlib import Path

import click

from grainmesh_bench.options import json_option, scratch_option

_TARGETS = ("embedded", "server", "cluster")


@click.command()
@click.option(
    "--target",
    "targets",
    type=click.Choice(_TARGETS),
    multiple=True,
    default=_TARGETS,
    help="May be repeated. By default, all.",
)
@click.option("--rounds", type=click.IntRange(2), default=16, show_default=True, help="Of a side.")
@click.option("--round-seconds", type=click.FloatRange(0.01, 60), default=0.2, show_default=True)
@scratch_option
@json_option
def telemetry(
    targets: tuple[str, ...], rounds: int, round_seconds: float, scratch: Path | None, as_json: bool
) -> None:
    """Measure what metrics and 1% of traces cost, in rounds that alternate with telemetry off."""
    from grainmesh_bench.scale.figures import show
    from grainmesh_bench.telemetry import suite

    show(suite.run(targets, suite.Plan(rounds, round_seconds), scratch), as_json)
