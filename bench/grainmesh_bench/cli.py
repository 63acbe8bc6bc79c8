"""The `grainmesh bench` commands. Each imports its suite when it runs, to keep --help quick."""

import random
from pathlib import Path

import click

from grainmesh_bench.graph.commands import graph
from grainmesh_bench.interfaces.commands import interfaces
from grainmesh_bench.load import commands as load
from grainmesh_bench.options import count_option, json_option, scratch_option, seed_option
from grainmesh_bench.peers import commands as peers
from grainmesh_bench.quality import commands as quality
from grainmesh_bench.scale import commands as scale
from grainmesh_bench.telemetry.commands import telemetry
from grainmesh_bench.vectors import vectors


@click.group(
    commands=[
        *load.COMMANDS,
        *peers.COMMANDS,
        *quality.COMMANDS,
        *scale.COMMANDS,
        graph,
        interfaces,
        telemetry,
        vectors,
    ]
)
def bench() -> None:
    """Measure Grainmesh."""


@bench.command()
@click.option("--seed", type=click.IntRange(0), help="By default, a new one.")
@click.option(
    "--faults", "at_least", type=click.IntRange(0), default=30, show_default=True, help="At least."
)
@count_option("--operations", 5_000, "At least.")
@json_option
def faults(seed: int | None, at_least: int, operations: int, as_json: bool) -> None:
    """Harm a scratch cluster under load, and check what its clients were told."""
    import msgspec

    from grainmesh_bench.faults import suite

    seed = random.randrange(10**6) if seed is None else seed
    click.echo(f"seed {seed}", err=as_json)
    report, _ = suite.run(seed, at_least, operations, lambda line: click.echo(line, err=as_json))
    if as_json:
        click.echo(msgspec.json.encode(report))
    else:
        outcomes = ", ".join(f"{count:,} {name}" for name, count in report.outcomes.items())
        click.echo(f"{sum(report.faults.values()):,} faults of {len(report.faults)} kinds")
        click.echo(f"{sum(report.operations.values()):,} operations: {outcomes}")
        click.echo(f"{sum(report.fleet_calls.values()):,} calls about ballots and tasks")
        for violation in report.violations:
            click.echo(f"{violation.rule} in {violation.where}: {violation.evidence}")
        click.echo(f"violations: {report.violation_count:,}")
    if report.violations:
        raise click.ClickException(
            f"seed {seed} broke a guarantee; the cluster and its history are in {report.kept}"
        )


@bench.command()
@count_option("--rounds", 10)
@json_option
def failover(rounds: int, as_json: bool) -> None:
    """Time how soon writes resume after a leader's node and etcd member are killed."""
    import msgspec

    from grainmesh_bench import failover as suite

    report = suite.run(rounds, lambda s: click.echo(f"resumed after {s:.3f} s", err=as_json))
    click.echo(msgspec.json.encode(report) if as_json else f"median: {report.median_s:.3f} s")


@bench.command()
@count_option("--seconds", 600, least=2)
@json_option
def ingest(seconds: int, as_json: bool) -> None:
    """Find etcd's peak size under full-speed ingest, with a replica down for the second half."""
    import msgspec

    from grainmesh_bench import ingest as suite

    def show(half: suite.Half) -> None:
        rate = f"{half.grains_per_second:,} grains a second for {half.seconds:g} s"
        click.echo(f"{half.replicas_up} replicas up: {rate}", err=as_json)
        for name, peaks in half.members.items():
            database, memory = peaks.database_bytes / 1e6, peaks.resident_bytes / 1e6
            click.echo(f"  {name}: database {database:.0f} MB, memory {memory:.0f} MB", err=as_json)

    report = suite.run(seconds, show)
    if as_json:
        click.echo(msgspec.json.encode(report))


@bench.command()
@count_option("--grains", 10_000, "At first.", least=5)
@count_option("--factor", 10, "Times as many, then.")
@click.option("--vectors", is_flag=True, help="Give each grain one, of 384 dimensions.")
@click.option("--cluster/--no-cluster", default=True, help="Also with a cell of three.")
@seed_option
@scratch_option
@json_option
def backup(
    grains: int,
    factor: int,
    vectors: bool,
    cluster: bool,
    seed: int,
    scratch: Path | None,
    as_json: bool,
) -> None:
    """Time the commands for backups, tombstones and restores, at two sizes."""
    from grainmesh_bench import backup as suite
    from grainmesh_bench.scale.figures import show

    show(suite.run(sorted({grains, grains * factor}), seed, vectors, cluster, scratch), as_json)


_FLEET_PARTS = ("embedded", "cluster", "lookup")


@bench.command()
@count_option("--rounds", 400)
@count_option("--small", 1_000, "Actions, at first.", least=10)
@count_option("--factor", 100, "Times as many, then.", least=2)
@click.option(
    "--part",
    "parts",
    type=click.Choice(_FLEET_PARTS),
    multiple=True,
    default=_FLEET_PARTS,
    help="Writes in either store, or the last failed action. May be repeated. By default, all.",
)
@seed_option
@scratch_option
@json_option
def fleet(
    rounds: int,
    small: int,
    factor: int,
    parts: tuple[str, ...],
    seed: int,
    scratch: Path | None,
    as_json: bool,
) -> None:
    """Compare votes and action moves with adds, and time "last failed action" at two sizes.

    The cluster has three replicas and a router, and lies in the system's temporary folder.
    """
    from grainmesh_bench import fleet as suite
    from grainmesh_bench.scale.figures import show
    from grainmesh_bench.trials import Plan

    show(suite.run(Plan(rounds, small, small * factor, seed), parts, scratch), as_json)


@bench.command()
@count_option("--rounds", 400)
@count_option("--small", 2_000, "Grains, at first.", least=10)
@count_option("--factor", 50, "Times as many, then.", least=2)
@seed_option
@scratch_option
@json_option
def primitives(
    rounds: int, small: int, factor: int, seed: int, scratch: Path | None, as_json: bool
) -> None:
    """Time feedback, promotion, alias and reasoning look-ups and decay, embedded, at two sizes."""
    from grainmesh_bench import primitives as suite
    from grainmesh_bench.scale.figures import show
    from grainmesh_bench.trials import Plan

    show(suite.run(Plan(rounds, small, small * factor, seed), scratch), as_json)


@bench.command()
@count_option("--calls", 20_000, least=100)
@click.option("--tokens", type=click.IntRange(10, 10_000), default=10_000, show_default=True)
@json_option
def access(calls: int, tokens: int, as_json: bool) -> None:
    """Time the check of a call's token and quotas."""
    from grainmesh_bench import access as suite
    from grainmesh_bench.scale.figures import show

    show(suite.run(calls, tokens), as_json)


@bench.command()
@count_option("--rounds", 400)
@count_option("--grains", 10_000, least=20)
@seed_option
@scratch_option
@json_option
def cal(rounds: int, grains: int, seed: int, scratch: Path | None, as_json: bool) -> None:
    """Time CAL queries beside the equal recall, embedded and through a server in this process."""
    from grainmesh_bench import cal as suite
    from grainmesh_bench.scale.figures import show

    show(suite.run(rounds, grains, seed, scratch), as_json)
