"""Whether a large server's memory stays flat under a steady mixed load."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import grainmesh
from grainmesh import Client
from grainmesh_bench.scale import corpus, processes
from grainmesh_bench.scale.corpus import BATCH, Question
from grainmesh_bench.scale.figures import NODE_MEMORY_MB, Figure
from grainmesh_bench.scale.pacing import Check, latency, paced
from grainmesh_bench.workload import Sample, Workload

FLAT_PERCENT = 5  # of the mean, that the fitted line may rise after the warm-up

_NAMESPACE_GRAINS = 1_000
_KEEP_EVERY = 25  # odd, so that both types are kept
_SENDERS = 4
_READINGS = 120
_SHOWN_EVERY = 6
_WARM_UP = _READINGS // 3  # readings; the caches fill meanwhile


@dataclass(frozen=True)
class Plan:
    grains: int
    seconds: float
    per_second: float
    seed: int


def _load(folder: Path, workload: Workload, grains: int) -> list[tuple[str, Sample]]:
    kept: list[tuple[str, Sample]] = []
    with grainmesh.open(folder, embedder="none") as db:
        for first in range(0, grains, BATCH):
            namespace = f"bench-{first // _NAMESPACE_GRAINS}"
            samples = [workload.sample(namespace) for _ in range(min(BATCH, grains - first))]
            kept += list(zip(corpus.add_all(db, samples), samples, strict=True))[::_KEEP_EVERY]
    return kept


class _Mix:
    """Each step is in the namespace of a random stored grain."""

    def __init__(self, db: Client, workload: Workload, kept: list[tuple[str, Sample]]) -> None:
        self._db = db
        self._workload = workload
        self._kept = kept
        self._making = threading.Lock()
        self.added = 0
        self._steps: list[Callable[[str, Sample], Check]] = [
            *[self._recall, self._get, self._recall, self._add] * 4,
            *[self._recall, self._newest, self._newest, self._revise],
        ]

    def step(self, number: int) -> Check:
        return self._steps[number % len(self._steps)](*self._workload.random.choice(self._kept))

    def _recall(self, _: str, sample: Sample) -> Check:
        question = Question.about(sample, self._workload)
        found = question.ask(self._db)
        return lambda: question.is_answered_by(found)

    def _get(self, hash: str, sample: Sample) -> Check:
        fields = self._db.get(hash, namespace=sample.namespace).fields
        return lambda: sample.fields.items() <= fields.items()

    def _newest(self, _: str, sample: Sample) -> Check:
        times = [fields["created_at"] for _, fields in corpus.recall(self._db, sample.namespace)]
        return lambda: times == sorted(times)[::-1] and max(times) >= sample.fields["created_at"]

    def _store(self, namespace: str) -> tuple[str, Sample]:
        with self._making:
            sample = self._workload.sample(namespace)
            self.added += 1
        return self._db.add(sample.grain_type, sample.fields, namespace=namespace), sample

    def _add(self, _: str, neighbour: Sample) -> Check:
        stored = self._store(neighbour.namespace)
        return lambda: self._get(*stored)()

    def _revise(self, _: str, neighbour: Sample) -> Check:
        db, namespace = self._db, neighbour.namespace
        first = self._store(namespace)[0]
        second = db.supersede(first, {"importance": 0.9}, namespace=namespace)
        db.forget(first, namespace=namespace)
        return lambda: list(map(bool, db.get_many([second, first], namespace=namespace))) == [1, 0]


def trend(readings: list[tuple[float, float]]) -> Iterator[Figure]:
    """Of (seconds, MB). Memory saws as write buffers fill and empty, so a line is fitted."""
    seconds, sizes_mb = zip(*readings, strict=True)
    slope = statistics.linear_regression(seconds, sizes_mb).slope
    yield Figure("slope after the warm-up", slope * 60, "MB/min")
    rise = slope * (seconds[-1] - seconds[0]) / statistics.fmean(sizes_mb)
    yield Figure("rise after the warm-up", rise * 100, "%", under=FLAT_PERCENT)


def run(plan: Plan, parent: Path | None) -> Iterator[Figure]:
    workload = Workload(plan.seed, 0)
    readings: list[tuple[float, float]] = []
    with processes.scratch_folder(parent) as folder:
        # Loaded by this process, since a leak could hide in the heap that a bulk load leaves free.
        kept = _load(folder, workload, plan.grains)
        with processes.serving(folder) as server, grainmesh.connect(server.address) as db:
            mix, family = _Mix(db, workload, kept), processes.family(server.pid)
            started, started_cpu_s = time.perf_counter(), processes.cpu_s(family)
            with (
                processes.Peak(server.pid) as peak,
                paced(mix.step, plan.per_second, _SENDERS) as load,
            ):
                for number in range(1, _READINGS + 1):
                    due_s = plan.seconds * number / _READINGS
                    if load.stopped.wait(started + due_s - time.perf_counter()):
                        break
                    size_mb = processes.resident_mb(processes.family(server.pid))
                    readings.append((due_s, size_mb))
                    if number % _SHOWN_EVERY == 0:
                        yield Figure(f"memory at {due_s:g} s", size_mb, "MB")
            spent_s, cpu_s = time.perf_counter() - started, processes.cpu_s(family) - started_cpu_s
            stored = sum(namespace.grains for namespace in db.namespaces())
            corpus.expect_grains("the store", stored, plan.grains + mix.added)
    timed = latency(load)
    yield Figure("steps done", timed.calls / spent_s, "a second")
    yield Figure("a step, p50", timed.p50_ms, "ms")
    yield Figure("a step, p99", timed.p99_ms, "ms")
    yield Figure("the server's CPU", cpu_s / spent_s, "cores")
    yield Figure("peak memory", peak.mb, "MB", under=NODE_MEMORY_MB)
    yield from trend(readings[_WARM_UP:])
