"""Runs one load on two stores in turns: one with telemetry off, and one that exports it all."""

import json
import math
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import psutil

from grainmesh import Error
from grainmesh_bench.scale.figures import Figure
from grainmesh_bench.scale.processes import Command, cpu_s, family, scratch_folder
from grainmesh_bench.telemetry.sink import sinking
from grainmesh_router.local.processes import child_environment

SAMPLED = 0.01
TARGET_PERCENT = 5

_TURN_S = 0.05

_SERVERS = {"server": ["serve"], "cluster": ["cluster", "up", "--cells=1", "--replicas=3"]}
# With many threads the SDK merges calls, so that each costs least and telemetry shows most.
_REMOTE_LOADS = [("get", 1), ("get", 32), ("recall", 1), ("add", 1), ("add", 32)]
_EMBEDDED_LOADS = [("get", 1), ("recall", 1), ("add", 1)]


type _Load = tuple[str, int]  # a call, and the threads that make it


class Plan(NamedTuple):
    rounds: int
    round_s: float


class _Side(NamedTuple):
    worker: subprocess.Popen[str]
    pids: list[int]
    url: str | None

    def ask(self, order: object = None) -> Any:
        assert self.worker.stdin and self.worker.stdout
        if order:
            print(json.dumps(order), file=self.worker.stdin, flush=True)
        if not (line := self.worker.stdout.readline()):
            raise Error("the client of the benchmark stopped")
        return json.loads(line)


@contextmanager
def _side(target: str, folder: Path, variables: dict[str, str]) -> Iterator[_Side]:
    ambient = {k: v for k, v in child_environment().items() if not k.startswith("OTEL_")}
    environment = ambient | variables
    with ExitStack() as stack:
        place, pids, url = ["open", str(folder)], [], None
        if target in _SERVERS:
            arguments = [*_SERVERS[target], "--data", folder, "--port=0", "--embedder=none"]
            server = stack.enter_context(Command(*arguments, environment=environment))
            assert server.process.stdout
            lines = [server.process.stdout.readline().decode() for _ in range(2)]
            if not all(lines):
                raise server.failure()
            address, url = (line.split()[-1] for line in lines)
            place, pids = ["connect", address], [server.process.pid]
        command = [sys.executable, "-m", f"{__package__}.worker", *place]
        pipe = subprocess.PIPE
        worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)
        side = _Side(stack.enter_context(worker), [worker.pid, *pids], url)
        side.ask()
        yield side


@contextmanager
def _paused(processes: list[psutil.Process]) -> Iterator[None]:
    """Otherwise a side would export its spans in the other's turn, for free."""
    with ExitStack() as stack:
        for process in processes:
            process.suspend()
            stack.callback(process.resume)
        yield


def _round(
    sides: Sequence[_Side], processes: list[list[psutil.Process]], load: _Load, seconds: float
) -> list[tuple[int, float]]:
    """Each side's calls and seconds. Short turns share out the machine's noise."""
    turns = max(round(seconds / _TURN_S), 1)
    totals = [(0, 0.0), (0, 0.0)]
    for turn in range(turns):
        for own in (0, 1) if turn % 2 else (1, 0):
            with _paused(processes[1 - own]):
                made, spent_s = sides[own].ask([*load, seconds / turns])
            totals[own] = totals[own][0] + made, totals[own][1] + spent_s
    return totals


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """Holds the true median with a chance of 95% or more, given at least six values."""
    ordered, n = sorted(values), len(values)
    ways = accumulate(math.comb(n, below) for below in range(n))
    outside = max(sum(2 * count / 2**n <= 0.05 for count in ways) - 1, 0)
    return ordered[outside], ordered[-1 - outside]


def _compare(
    name: str, sides: Sequence[_Side], load: _Load, plan: Plan
) -> tuple[int, list[Figure]]:
    """How many calls the second side made, and the figures."""
    warm_up = [side.ask([*load, plan.round_s]) for side in sides]
    processes = [[process for pid in side.pids for process in family(pid)] for side in sides]
    before_s = [cpu_s(own) for own in processes]
    both = [_round(sides, processes, load, plan.round_s) for _ in range(plan.rounds)]
    rounds = list(zip(*both, strict=True))
    if url := sides[1].url:
        httpx.get(f"{url}/metrics", trust_env=False, timeout=60).raise_for_status()
    calls = [sum(made for made, _ in own) for own in rounds]
    rates = [[made / seconds for made, seconds in own] for own in rounds]
    cpu_us = [(cpu_s(p) - s) / n * 1e6 for p, s, n in zip(processes, before_s, calls, strict=True)]
    lost = [100 * (1 - on / off) for off, on in zip(*rates, strict=True)]
    low, high = median_interval(lost)
    return calls[1] + warm_up[1][0], [
        Figure(f"{name}, without telemetry", statistics.median(rates[0]), "calls/s"),
        Figure(f"{name}, throughput lost", statistics.median(lost), "%", under=TARGET_PERCENT),
        Figure(f"{name}, its 95% interval, from", low, "%"),
        Figure(f"{name}, its 95% interval, to", high, "%"),
        Figure(f"{name}, CPU a call in all processes, without", cpu_us[0], "µs"),
        Figure(f"{name}, CPU a call in all processes, with", cpu_us[1], "µs"),
    ]


def run(targets: Sequence[str], plan: Plan, scratch: Path | None) -> Iterator[Figure]:
    for target in targets:
        with scratch_folder(scratch) as folder, sinking() as sink:
            exporting = {
                "OTEL_EXPORTER_OTLP_ENDPOINT": sink.endpoint,
                "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
                "OTEL_TRACES_SAMPLER_ARG": str(SAMPLED),
                "OTEL_METRIC_EXPORT_INTERVAL": "10000",
                "OTEL_BSP_SCHEDULE_DELAY": str(
                    round(plan.round_s * 2000)
                ),  # an export in each round
            }
            calls = 0
            with (
                _side(target, folder / "off", {"OTEL_SDK_DISABLED": "true"}) as off,
                _side(target, folder / "on", exporting) as on,
            ):
                if on.url:  # the first scrape loads the HTTP stack
                    httpx.get(f"{on.url}/metrics", trust_env=False, timeout=60)
                for load in _REMOTE_LOADS if on.url else _EMBEDDED_LOADS:
                    name = f"{target}: {load[0]}" + f" on {load[1]} threads" * (load[1] > 1)
                    made, figures = _compare(name, (off, on), load, plan)
                    calls += made
                    yield from figures
            yield Figure(f"{target}: calls whose trace arrived", 100 * sink.roots / calls, "%")
            yield Figure(f"{target}: exports of metrics that arrived", sink.metric_exports, "")
