"""The commands of this suite."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from grainmesh.cli.options import (
    SERVER_VARIABLE,
    TOKEN_VARIABLE,
    ca_option,
    chosen_token,
    cluster_tls_option,
    text_option,
    token_file_option,
)
from grainmesh.cli.text import counted, notice, print_json, say, visible
from grainmesh_bench.load.mixes import MIXES, parse_mix
from grainmesh_bench.options import json_option, seed_option

if TYPE_CHECKING:
    from grainmesh_bench.load.plan import Plan
    from grainmesh_bench.load.report import Report


_DAY_S = 86_400
_MAX_DEFAULT_PROCESSES = 8


class _Number(click.FloatRange):
    """NaN compares false with both bounds, so a plain range lets it through."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


def _setting(*names: str, **options: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(*names, show_default=True, **options)


@click.command()
@text_option(
    "--server",
    metavar="HOST:PORT,…",
    envvar=SERVER_VARIABLE,
    help=f"Load this server, or these. By default, a scratch one. [env: {SERVER_VARIABLE}]",
)
@text_option("--token", envvar=TOKEN_VARIABLE, help=f"For the server. [env: {TOKEN_VARIABLE}]")
@token_file_option
@ca_option
@cluster_tls_option
@click.option(
    "--cells", type=click.IntRange(1, 8), help="Load a scratch cluster, of three replicas a cell."
)
@_setting(
    "--workload",
    metavar="MIX",
    default="mixed",
    help=f"{', '.join(MIXES)}, or weights such as add=3,get=1.",
)
@_setting("--agents", type=click.IntRange(1, 100_000), default=32, help="Each has one call open.")
@click.option(
    "--processes",
    type=click.IntRange(1, 256),
    help=f"Client processes. By default, half of the cores, up to {_MAX_DEFAULT_PROCESSES}.",
)
@click.option(
    "--connections",
    type=click.IntRange(1, 10_000),
    help="SDK clients, whose agents share round trips. By default, one a process.",
)
@click.option(
    "--rate", type=_Number(0.01, 10**7), help="Calls a second in all. By default, a closed loop."
)
@_setting(
    "--max-wait",
    "max_wait_s",
    type=_Number(0.01, 600),
    default=5,
    help="With --rate: seconds that a call waits for an agent before it counts as missed.",
)
@_setting("--duration", "duration_s", type=_Number(0.1, 7 * _DAY_S), default=30, help="Seconds.")
@_setting("--warmup", "warmup_s", type=_Number(0, 3_600), default=5, help="Seconds, not timed.")
@_setting("--timeout", "timeout_s", type=_Number(0.1, 600), default=30, help="Seconds for a call.")
@_setting("--namespaces", type=click.IntRange(1, 100_000), default=100, help="To write to.")
@_setting("--skew", type=_Number(0, 5), default=1, help="Their Zipf exponent; 0 is even.")
@_setting("--preload", type=click.IntRange(0), default=10_000, help="Grains to write first.")
@_setting("--batch-size", type=click.IntRange(1, 1_000), default=20, help="Grains in a batch.")
@click.option("--keep", is_flag=True, help="With --server: leave the namespaces in the store.")
@seed_option
@text_option("--label", help="A title for the report.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write the report to this file, with plots.",
)
@json_option
def load(
    server: str | None,
    token: str | None,
    token_file: str | None,
    ca: str | None,
    cluster_tls: str | None,
    cells: int | None,
    html: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Run a fleet of agents against a server or cluster, to size it.

    It writes only to new namespaces of its own, which it drops at the end, and exits with 1 if
    any answer is wrong.
    """
    addresses, plan = _addresses(server, cells), _plan(**settings)
    write_page = _page_writer(html) if html else None

    from grainmesh_bench.load import suite, summary
    from grainmesh_bench.load.protocol import Access

    access = Access()
    if addresses:
        access = Access(token if _was_typed("token") else chosen_token(token_file), ca, cluster_tls)
    report = suite.run(plan, addresses, access, cells)
    if as_json:
        print_json(report)
    else:
        for line in summary.lines_of(report):
            say(line)
    if write_page:
        write_page(report)
    if wrong := sum(problem.count for problem in report.wrong):
        raise click.ClickException(f"the store gave {counted(wrong, 'wrong answer')}")
    if report.interrupted:
        raise click.Abort
    if not report.total.calls:
        raise click.ClickException("no call succeeded")


def _was_typed(parameter: str) -> bool:
    source = click.get_current_context().get_parameter_source(parameter)
    return source is ParameterSource.COMMANDLINE


def _addresses(server: str | None, cells: int | None) -> list[str] | None:
    from grainmesh_api.addresses import parse_list

    if cells and _was_typed("server"):
        raise click.UsageError("--cells starts a scratch cluster; give it or --server, not both")
    if server and not cells:
        return parse_list(server, "--server")
    for option in ("token", "token_file", "ca", "cluster_tls", "keep"):
        if _was_typed(option):
            raise click.UsageError(f"--{option.replace('_', '-')} needs --server")
    return None


def _plan(processes: int | None, connections: int | None, label: str | None, **rest: Any) -> Plan:
    from grainmesh_bench.load.plan import Plan

    try:
        mix = parse_mix(rest["workload"])
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="'--workload'") from None
    if rest["rate"] is None and _was_typed("max_wait_s"):
        raise click.UsageError("--max-wait needs --rate; a closed loop has no backlog")
    agents, half = rest["agents"], max((os.cpu_count() or 1) // 2, 1)
    processes = processes or min(half, _MAX_DEFAULT_PROCESSES, connections or agents)
    connections = connections or processes
    if processes > agents:
        raise click.UsageError(f"--processes must be at most --agents, which is {agents:,}")
    if not processes <= connections <= agents:
        raise click.UsageError(
            f"--connections must be from --processes to --agents: {processes:,} to {agents:,}"
        )
    title = label and visible(label)
    return Plan(label=title, mix=mix, processes=processes, connections=connections, **rest)


def _page_writer(path: Path) -> Callable[[Report], None]:
    """Fails now, rather than after a long run, if the page could not be written."""
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        cause = f"{path} is not a file in a folder that can be written to"
        raise click.BadParameter(cause, param_hint="'--html'")
    try:
        from grainmesh_bench.load.page import page_of
    except ModuleNotFoundError as error:
        cause = f"--html needs {error.name}; install it with: pip install 'grainmesh[bench]'"
        raise click.UsageError(cause) from None

    def write(report: Report) -> None:
        path.write_text(page_of(report), "utf-8")
        notice(f"wrote {path}")

    return write


COMMANDS: list[click.Command] = [load]
