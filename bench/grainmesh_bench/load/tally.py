"""Counts of what became of calls: a client process's for one tick, or the sum of many."""

from collections import defaultdict
from collections.abc import Iterable
from copy import copy

from grainmesh_bench.load.histogram import Histogram
from grainmesh_bench.load.protocol import Problem, Tick


class Problems:
    """Counted by operation and cause, with the first example of each."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], Problem] = {}

    def add(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            if known := self._found.get(key := (problem.operation, problem.cause)):
                known.count += problem.count
            else:
                self._found[key] = copy(problem)

    def listed(self) -> list[Problem]:
        return sorted(self._found.values(), key=lambda problem: -problem.count)

    def count(self, operation: str | None = None) -> int:
        return sum(p.count for p in self._found.values() if operation in (None, p.operation))


class Tally:
    def __init__(self) -> None:
        self.latencies: defaultdict[str, Histogram] = defaultdict(Histogram)
        self.waits = Histogram()  # from the intended start of a call to its real one
        self.errors = Problems()
        self.wrong = Problems()
        self.missed = 0
        self.cut_short = 0
        self.lacked_vectors = 0

    def as_tick(self, number: int, backlog: int) -> Tick:
        return Tick(
            number=number,
            latencies={name: found.encode() for name, found in self.latencies.items()},
            waits=self.waits.encode(),
            errors=self.errors.listed(),
            wrong=self.wrong.listed(),
            missed=self.missed,
            cut_short=self.cut_short,
            lacked_vectors=self.lacked_vectors,
            backlog=backlog,
        )

    def merge(self, tick: Tick) -> None:
        for name, encoded in tick.latencies.items():
            self.latencies[name].merge(encoded)
        self.waits.merge(tick.waits)
        self.errors.add(tick.errors)
        self.wrong.add(tick.wrong)
        self.missed += tick.missed
        self.cut_short += tick.cut_short
        self.lacked_vectors += tick.lacked_vectors

    def overall(self) -> Histogram:
        merged = Histogram()
        for found in self.latencies.values():
            merged.merge(found.encode())
        return merged
