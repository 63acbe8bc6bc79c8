"""Throughput and latency over time, from the ticks of all client processes."""

from collections import Counter, defaultdict

import msgspec

from grainmesh_bench.load.plan import Plan
from grainmesh_bench.load.protocol import Tick
from grainmesh_bench.load.tally import Tally


class Point(msgspec.Struct):
    """The calls that ended in one interval. Without any that succeeded, it has no latencies."""

    start_s: float
    end_s: float
    calls: dict[str, int]
    errors: int
    wrong: int
    missed: int
    backlog: int
    p50_ms: float | None
    p99_ms: float | None
    max_ms: float | None

    def per_second(self, count: int) -> float:
        return count / (self.end_s - self.start_s)


class Timeline:
    """Keeps histograms only for the intervals that some process has yet to tell of."""

    def __init__(self, plan: Plan, ticks_per_point: int) -> None:
        self._plan = plan
        self._ticks_per_point = ticks_per_point
        self._width_s = ticks_per_point * plan.tick_s
        self._open: defaultdict[int, Tally] = defaultdict(Tally)
        self._heard: Counter[int] = Counter()
        self._backlogs: defaultdict[int, Counter[int]] = defaultdict(Counter)

    def add(self, tick: Tick) -> Point | None:
        """The point that this tick completes, if any."""
        number = tick.number // self._ticks_per_point
        self._open[number].merge(tick)
        self._backlogs[number][tick.number] += tick.backlog
        self._heard[number] += 1
        if self._heard[number] == self._plan.processes * self._ticks_per_point:
            return self._close(number)
        return None

    def rest(self) -> list[Point]:
        return [self._close(number) for number in sorted(self._open)]

    def _close(self, number: int) -> Point:
        del self._heard[number]
        tally = self._open.pop(number)
        overall = tally.overall()
        p50, p99, worst = overall.milliseconds([50, 99, 100]) if overall else (None, None, None)
        return Point(
            start_s=number * self._width_s,
            end_s=(number + 1) * self._width_s,
            calls={name: len(found) for name, found in tally.latencies.items()},
            errors=tally.errors.count(),
            wrong=tally.wrong.count(),
            missed=tally.missed,
            backlog=max(self._backlogs.pop(number).values()),
            p50_ms=p50,
            p99_ms=p99,
            max_ms=worst,
        )
