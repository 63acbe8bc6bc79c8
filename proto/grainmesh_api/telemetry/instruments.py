"""Counters, histograms and gauges in plain lists and dicts, which OpenTelemetry reads on export.

Recording on the SDK's own instruments takes as long as a whole merged read. No increment here
spans a point at which Python switches threads, so none needs a lock.
"""

import functools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from time import perf_counter

Labels = tuple[str, ...]

BOUNDS_S = (
    *(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05),
    *(0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0),
)
QUICK_S = BOUNDS_S[0]


@dataclass(eq=False)
class Instrument:
    name: str
    unit: str
    description: str
    labels: Labels = ()

    def __post_init__(self) -> None:
        INSTRUMENTS.append(self)


@dataclass(eq=False)
class Counter(Instrument):
    counts: defaultdict[Labels, int] = field(default_factory=lambda: defaultdict(int))


@dataclass(eq=False)
class Durations(Instrument):
    """A histogram. Each series is the count of each bucket, and then the sum.

    A series may have more labels than the instrument, whose export then adds over the last ones.
    """

    series: dict[Labels, list[float]] = field(default_factory=dict)

    def series_of(self, labels: Labels) -> list[float]:
        return self.series.setdefault(labels, [0] * (len(BOUNDS_S) + 2))

    def record(self, labels: Labels, seconds: float, times: int = 1) -> None:
        series = self.series.get(labels) or self.series_of(labels)
        series[bisect_left(BOUNDS_S, seconds) if seconds > QUICK_S else 0] += times
        series[-1] += seconds * times

    def totals(self) -> dict[Labels, list[float]]:
        added = defaultdict[Labels, list[list[float]]](list)
        for labels, series in self.series.copy().items():
            added[labels[: len(self.labels)]].append(series.copy())
        return {labels: [*map(sum, zip(*each, strict=True))] for labels, each in added.items()}

    def timed[**P, R](self, work: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(work)
        def run(*args: P.args, **kwargs: P.kwargs) -> R:
            if not collected:
                return work(*args, **kwargs)
            started = perf_counter()
            try:
                return work(*args, **kwargs)
            finally:
                self.record((), perf_counter() - started)

        return run


@dataclass(eq=False)
class Tally(Instrument):
    """A counter of what a histogram has timed, so that nothing is recorded twice."""

    of: Durations = field(kw_only=True)

    @property
    def counts(self) -> dict[Labels, int]:
        return {labels: int(sum(series[:-1])) for labels, series in self.of.series.copy().items()}


class Gauge(Instrument):
    """Its values come from the sources that are being watched."""


Reading = tuple[Gauge, Labels, float]
Source = Callable[[], Iterable[Reading]]

collected = False  # whether anything in this process may read them

INSTRUMENTS: list[Instrument] = []
_sources: dict[object, Source] = {}


def watch(source: Source) -> Callable[[], object]:
    """Has `source` called at each export, until the function that this returns is."""
    _sources[ticket := object()] = source
    return lambda: _sources.pop(ticket, None)


def sources() -> list[Source]:
    return list(_sources.values())
