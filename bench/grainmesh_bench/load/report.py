"""The outcome of a run. `--json` prints this as it stands."""

import math
from datetime import datetime

import msgspec

from grainmesh_bench.load.histogram import Histogram
from grainmesh_bench.load.plan import Plan, Target
from grainmesh_bench.load.protocol import Problem
from grainmesh_bench.load.tally import Tally
from grainmesh_bench.load.timeline import Point

_STEPS_PER_NINE = 20


class Latency(msgspec.Struct):
    p50_ms: float
    p90_ms: float
    p99_ms: float
    p999_ms: float
    max_ms: float


class Row(msgspec.Struct):
    """`calls` are those with a right answer, and only they have a latency."""

    operation: str
    calls: int
    per_second: float
    errors: int
    wrong: int
    latency: Latency | None
    histogram: str  # HdrHistogram's compressed form, in microseconds


class Clients(msgspec.Struct):
    """How hard the machine that made the load worked."""

    cores: int
    machine_cpu: float  # as a share of all its cores
    process_cpu: list[float]  # each as a share of one core


class Report(msgspec.Struct):
    run_id: str
    version: str
    started: datetime
    plan: Plan
    target: Target
    namespaces: list[str]
    dropped: bool
    preloaded: int
    interrupted: bool
    seconds: float
    total: Row
    operations: list[Row]
    wait: Latency | None  # at a fixed rate: the part of the latency before the call was sent
    missed: int
    cut_short: int
    lacked_vectors: int
    errors: list[Problem]
    wrong: list[Problem]  # with those of the warm-up and the final count
    clients: Clients
    timeline: list[Point]
    notes: list[str]

    @property
    def fate(self) -> str:
        """What became of the namespaces."""
        if self.target.kind != "given":
            return f"removed with the {self.target.kind}"
        return "dropped" if self.dropped else "left in the store"


def latency_of(histogram: Histogram) -> Latency | None:
    return Latency(*histogram.milliseconds([50, 90, 99, 99.9, 100])) if histogram else None


def row_of(tally: Tally, operation: str | None, seconds: float) -> Row:
    """For one operation, or for all of them."""
    histogram = tally.latencies[operation] if operation else tally.overall()
    return Row(
        operation=operation or "all",
        calls=len(histogram),
        per_second=round(len(histogram) / seconds, 2) if seconds else 0.0,
        errors=tally.errors.count(operation),
        wrong=tally.wrong.count(operation),
        latency=latency_of(histogram),
        histogram=histogram.encode().decode(),
    )


def curve_of(row: Row) -> tuple[list[float], list[float]]:
    """Percentiles as numbers of nines, as far as the calls bear out, and the latency at each."""
    histogram = Histogram()
    histogram.merge(row.histogram.encode())
    last = math.log10(max(row.calls, 2))
    steps = range(1, math.ceil(last * _STEPS_PER_NINE))
    nines = [*(step / _STEPS_PER_NINE for step in steps), last]
    percentiles = [100 * (1 - 10**-count) for count in nines[:-1]]
    return nines, histogram.milliseconds([*percentiles, 100])
