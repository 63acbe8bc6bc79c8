"""The commands of this suite."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from grainmesh_bench.options import json_option, scratch_option, seed_option
from grainmesh_bench.peers.targets import PEERS, TARGETS, rows_named

_NO_PEER = "none"


def _count(name: str, default: int, least: int = 1, help: str | None = None) -> Callable[..., Any]:
    kind = click.IntRange(least)
    return click.option(name, type=kind, default=default, show_default=True, help=help)


_SIZES = [
    _count("--grains", 20_000, least=10, help="In the store that is measured."),
    _count("--namespaces", 100),
    _count("--rounds", 5, help="A figure is the median of these."),
    _count("--calls", 1_000, help="At most, in a round of an embedded row."),
    click.option(
        "--seconds",
        type=click.FloatRange(0, min_open=True),
        default=0.5,
        show_default=True,
        help="The length of a round. Loading and embedding get a multiple of it.",
    ),
    seed_option,
    scratch_option,
    json_option,
]


def _sized(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SIZES):
        command = option(command)
    return command


def _rows(_context: object, _option: object, names: tuple[str, ...]) -> frozenset[str]:
    for name in names:
        if not rows_named(name):
            raise click.BadParameter(f"{name!r} begins none of {', '.join(TARGETS)}")
    return frozenset([row for name in names for row in rows_named(name)] or TARGETS)


def _report(as_json: bool, **settings: Any) -> None:
    import msgspec

    from grainmesh_bench.peers import suite, table
    from grainmesh_bench.peers.plan import Plan

    report = suite.run(Plan(say=lambda line: click.echo(line, err=True), **settings))
    click.echo(msgspec.json.encode(report) if as_json else "\n".join(table.lines(report)))


@click.command()
@click.option(
    "--only",
    "rows",
    metavar="ROW",
    multiple=True,
    callback=_rows,
    help="A group (embedded, cluster, unary, embedder), a row, or a row's first parts, such as "
    "unary.get. May be repeated.",
)
@click.option(
    "--peer",
    "chosen",
    type=click.Choice([*PEERS, _NO_PEER]),
    multiple=True,
    help="May be repeated. By default, all.",
)
@click.option(
    "--venvs",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Where pip installs the peers, once. By default, in the user's cache folder.",
)
@_sized
def peers(chosen: tuple[str, ...], **settings: Any) -> None:
    """Run Grainmesh beside its peers, and give each target's ratio."""
    _report(peers=tuple(peer for peer in PEERS if peer in (chosen or PEERS)), **settings)


@click.command()
@_sized
def embedded(**settings: Any) -> None:
    """Time add, batch, get and each recall mode in an embedded store."""
    _report(rows=frozenset(rows_named("embedded")), peers=(), venvs=None, **settings)


COMMANDS: list[click.Command] = [embedded, peers]
