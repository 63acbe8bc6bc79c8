"""The `grainmesh bench` commands. Each imports its suite when it runs, to keep --help quick."""

from pathlib import Path

import click


@click.group()
def bench() -> None:
    """Measure Grainmesh."""


@bench.command()
@click.option("--grains", type=click.IntRange(10), default=20_000, show_default=True)
@click.option("--namespaces", type=click.IntRange(1), default=100, show_default=True)
@click.option(
    "--calls", type=click.IntRange(1), default=2_000, show_default=True, help="In each row."
)
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True)
@click.option(
    "--scratch",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder on the disk to measure. By default, the system's temporary one.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def embedded(
    grains: int, namespaces: int, calls: int, seed: int, scratch: Path | None, as_json: bool
) -> None:
    """Time add, batch, get and each recall mode in an embedded store."""
    import msgspec

    from grainmesh_bench import embedded as suite
    from grainmesh_bench.timing import Timing

    def show(timing: Timing) -> None:
        figures = f"{timing.per_second:>10,.0f} {timing.p50_ms:>10.3f} {timing.p99_ms:>10.3f}"
        click.echo(f"{timing.name:<24}{figures}", err=as_json)

    click.echo(
        f"{f'{grains:,} grains':<24}{'a second':>10} {'p50 ms':>10} {'p99 ms':>10}", err=as_json
    )
    report = suite.run(grains, namespaces, calls, seed, scratch, show)
    if as_json:
        click.echo(msgspec.json.encode(report))
    else:
        click.echo(f"disk: {report.disk_bytes_per_grain:,} bytes a grain, without vectors")
