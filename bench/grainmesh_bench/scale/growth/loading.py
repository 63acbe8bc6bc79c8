"""Grows an embedded store and times it at two sizes. It keeps only the grains that it asks for."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from grainmesh import Client
from grainmesh_bench.scale import corpus
from grainmesh_bench.scale.corpus import Question
from grainmesh_bench.scale.figures import NODE_MEMORY_MB, Figure
from grainmesh_bench.scale.growth.shapes import GROUP, SMALL_RECALL_RISE, Group, Row, shape_named
from grainmesh_bench.scale.processes import Peak
from grainmesh_bench.timing import Timing, measure
from grainmesh_bench.workload import Workload

INGEST_RISE = 1.3

_ROW_BUDGET_S = 3.0  # a read that scans would otherwise take hours


@dataclass(frozen=True)
class Plan:
    small: int
    large: int
    calls: int
    seed: int

    @property
    def total(self) -> int:
        """With the grains that are written just before the store is killed."""
        return self.large + max(self.small // GROUP // 10, 1) * GROUP


class _Cost(NamedTuple):
    """Of storing grains, without making them."""

    cpu_s: float  # in all threads
    waited_s: float


class Loader:
    def __init__(self, db: Client, shape: str, plan: Plan) -> None:
        self._db = db
        self._plan = plan
        self._workload = Workload(plan.seed, 0)
        self._shape = shape_named(shape, self._workload, plan.small)
        self._picks = {size: self._pick(size) for size in (plan.small, plan.large)}
        self._groups: dict[int, Group] = {n: [] for picks in self._picks.values() for n in picks}
        self._stored = 0

    def _pick(self, size: int) -> list[int]:
        groups = range(size // GROUP)
        return self._workload.random.sample(groups, min(self._plan.calls, len(groups)))

    def _grow_to(self, size: int) -> _Cost:
        started_cpu_s, making_cpu_s, waited_s = time.process_time(), 0.0, 0.0
        while self._stored < size:
            making_since = time.thread_time()
            samples = self._shape.batch(self._stored, size)
            making_cpu_s += time.thread_time() - making_since
            sent = time.perf_counter()
            hashes = corpus.add_all(self._db, samples)
            waited_s += time.perf_counter() - sent
            for start in range(0, len(samples), GROUP):
                if (number := (self._stored + start) // GROUP) in self._groups:
                    part = slice(start, start + GROUP)
                    self._groups[number] = list(zip(hashes[part], samples[part], strict=True))
            self._stored += len(samples)
        return _Cost(time.process_time() - started_cpu_s - making_cpu_s, waited_s)

    def _rows(self) -> Iterator[tuple[Row, Timing]]:
        groups = [self._groups[number] for number in self._picks[self._stored]]
        for row in self._shape.rows(groups, self._plan.large / self._plan.small):
            yield row, self._time(row)

    def _time(self, row: Row) -> Timing:
        until = time.monotonic() + _ROW_BUDGET_S
        probes = takewhile(lambda _: time.monotonic() < until, row.probes)
        return measure(
            row.name, probes, lambda p: p.ask(self._db), lambda p, hits: p.is_right(hits)
        )

    def figures(self) -> Iterator[Figure]:
        small, large = self._plan.small, self._plan.large
        with Peak(os.getpid()) as peak:
            first = self._grow_to(small)
            before = [timing for _, timing in self._rows()]
            middle = self._grow_to(large - small)
            last = self._grow_to(large)
            yield from _ingest(first, middle, last, self._plan)
            yield Figure("peak memory while loading", peak.mb, "MB", under=NODE_MEMORY_MB)
            for earlier, (row, later) in zip(before, self._rows(), strict=True):
                for size, timing in ((small, earlier), (large, later)):
                    yield Figure(f"{row.name}, p50 at {size:,}", timing.p50_ms, "ms")
                rise = later.p50_ms / earlier.p50_ms
                yield Figure(f"{row.name}, rise", rise, "times", under=row.rise_under)
                if row.rise_under == SMALL_RECALL_RISE:  # for those that no longer fit in memory
                    rise = later.p90_ms / earlier.p90_ms
                    yield Figure(f"{row.name}, rise of p90", rise, "times", under=row.rise_under)
        yield Figure("peak memory with the reads", peak.mb, "MB", under=NODE_MEMORY_MB)

    def write_last(self) -> Question:
        """Leaves the store busy, and returns a question that only its newest grain answers."""
        self._grow_to(self._plan.total - 1)
        [sample] = self._shape.batch(self._stored, self._plan.total)
        word = f"last{self._plan.total}"  # the vocabulary has no digits
        sample.fields["content" if "content" in sample.fields else "object"] = word
        corpus.add_all(self._db, [sample])
        return Question(sample.namespace, word)


def _ingest(first: _Cost, middle: _Cost, last: _Cost, plan: Plan) -> Iterator[Figure]:
    """Compaction comes in bursts, which the last stretch may miss, so the whole counts too."""
    whole = _Cost(*map(sum, zip(first, middle, last, strict=True)))
    costs_us = []
    for name, grains, (cpu_s, waited_s) in (
        ("the first", plan.small, first),
        ("the last", plan.small, last),
        ("all", plan.large, whole),
    ):
        costs_us.append(cpu_s / grains * 1e6)
        yield Figure(f"ingest of {name} {grains:,}", grains / waited_s, "grains/s")
        yield Figure(f"ingest of {name} {grains:,}, CPU for a grain", costs_us[-1], "µs")
    rise = max(costs_us[1:]) / costs_us[0]
    yield Figure("ingest, rise of CPU for a grain", rise, "times", under=INGEST_RISE)
