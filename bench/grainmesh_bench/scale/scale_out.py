"""The CPU time that a cluster spends on a grain, with one cell and with several."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import grainmesh
from grainmesh import Client, Error
from grainmesh_bench.scale import capacity, checkpoint, corpus, processes
from grainmesh_bench.scale.capacity import Costs
from grainmesh_bench.scale.corpus import BATCH, Question
from grainmesh_bench.scale.figures import Figure
from grainmesh_bench.scratch import REPLICAS, ScratchCluster
from grainmesh_bench.workload import Sample, Workload
from grainmesh_router.local import layout as layouts

FLAT_RISE = 1.3

_NAMESPACES = 60
_WRITERS_A_CELL = 16  # a larger cluster has more agents, so each cell has as much to merge


@dataclass(frozen=True)
class Plan:
    cells: int
    grains: int  # in batches, for each cell, so that every node warms its caches as far
    calls: int
    settle_s: float
    checkpoint_grains: int
    seed: int


class _Used(NamedTuple):
    costs: Costs
    at_rest_s: float  # taken off them, for the time of the calls


class _Meter:
    """CPU time by role, less what the cluster uses at rest, which does not follow its load."""

    def __init__(self, cluster: ScratchCluster, settle_s: float) -> None:
        self._cluster = cluster
        self._settle_s = settle_s
        time.sleep(settle_s)
        started, before = self._read()
        time.sleep(2 * settle_s)
        ended, after = self._read()
        self.idle_cores = {role: (after[role] - before[role]) / (ended - started) for role in after}

    def _read(self) -> tuple[float, Costs]:
        used = dict.fromkeys(("node", "etcd", "router"), 0.0)
        for key in self._cluster.processes.children:
            if not (family := self._cluster.family(key)):
                raise Error(f"{key} has stopped; see {self._cluster.processes.log_path(key)}")
            used[key.role] += processes.cpu_s(family)
        return time.perf_counter(), used

    def measure[T, R](
        self, call: Callable[[T], R], inputs: Sequence[T], threads: int, units: int
    ) -> tuple[list[R], _Used]:
        started, before = self._read()
        pool = ThreadPoolExecutor(threads)
        try:
            answers = list(pool.map(call, inputs))
        finally:
            pool.shutdown(cancel_futures=True)
        at_rest_s = sum(self.idle_cores.values()) * (time.perf_counter() - started)
        time.sleep(self._settle_s)  # replicas and keyword indexes work on after the reply
        ended, after = self._read()
        costs = {
            role: max(after[role] - before[role] - cores * (ended - started), 0) / units
            for role, cores in self.idle_cores.items()
        }
        return answers, _Used(costs, at_rest_s / units)


def _costs(db: Client, meter: _Meter, cells: int, plan: Plan) -> Iterator[tuple[str, _Used]]:
    workload = Workload(plan.seed, _NAMESPACES)
    names, stored = workload.namespaces, plan.grains * cells
    batches = [
        [workload.sample(names[number % len(names)]) for _ in range(min(BATCH, stored - first))]
        for number, first in enumerate(range(0, stored, BATCH))
    ]
    _, used = meter.measure(lambda batch: corpus.add_all(db, batch), batches, 1, stored)
    yield "a grain in a batch", used

    def add(sample: Sample) -> str:
        return db.add(sample.grain_type, sample.fields, namespace=sample.namespace)

    for name, writers, calls in (
        ("a single add, one at a time", 1, plan.calls),
        (
            f"a single add, {_WRITERS_A_CELL} at once in each cell",
            _WRITERS_A_CELL * cells,
            4 * plan.calls,
        ),
    ):
        samples = [workload.sample(workload.random.choice(names)) for _ in range(calls)]
        _, used = meter.measure(add, samples, writers, calls)
        stored += calls
        corpus.expect_grains("the cluster", sum(found.grains for found in db.namespaces()), stored)
        yield name, used

    pick = workload.random.choice
    questions = [Question.about(pick(pick(batches)), workload) for _ in range(plan.calls)]
    answers, used = meter.measure(lambda question: question.ask(db), questions, 1, plan.calls)
    if not all(map(Question.is_answered_by, questions, answers, strict=True)):
        raise Error("a recall gave a wrong answer")
    yield "a recall", used


def _with_cells(cells: int, plan: Plan) -> Generator[Figure, None, dict[str, Costs]]:
    label, measured = "1 cell" if cells == 1 else f"{cells} cells", {}
    with ScratchCluster(layouts.new_layout(cells, REPLICAS)) as cluster:
        cluster.up()
        with grainmesh.connect(cluster.address) as db:
            meter = _Meter(cluster, plan.settle_s)
            for role, cores in meter.idle_cores.items():
                yield Figure(f"{label}: at rest, {role}", cores, "cores")
            for work, (costs, at_rest_s) in _costs(db, meter, cells, plan):
                measured[work] = costs
                for role, cpu_s in (costs | {"in all": sum(costs.values())}).items():
                    yield Figure(f"{label}: CPU for {work}, {role}", cpu_s * 1e6, "µs")
                yield Figure(f"{label}: CPU for {work}, use at rest", at_rest_s * 1e6, "µs")
            if cells == 1 and plan.checkpoint_grains:
                yield from checkpoint.figures(cluster, db, plan.checkpoint_grains, plan.seed)
    return measured


def run(plan: Plan) -> Iterator[Figure]:
    one = yield from _with_cells(1, plan)
    several = yield from _with_cells(plan.cells, plan)
    for work, costs in several.items():
        if not (base_s := sum(one[work].values())):
            raise Error(f"the CPU time for {work} is too small to measure; raise the sizes")
        rise = sum(costs.values()) / base_s
        yield Figure(f"rise of CPU for {work}", rise, "times", under=FLAT_RISE)
    # A busy process wakes more cheaply, so taking off its use at rest can flatter a large cluster.
    for work, costs in several.items():
        yield from capacity.model(work, {role: max(costs[role], one[work][role]) for role in costs})
