"""How much a bulk import into one namespace slows recall in another."""

import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import grainmesh
from grainmesh import Client
from grainmesh.files import import_file
from grainmesh_bench.scale import corpus
from grainmesh_bench.scale.corpus import BATCH, Question
from grainmesh_bench.scale.figures import Figure
from grainmesh_bench.scale.pacing import Check, latency, paced
from grainmesh_bench.scale.processes import Command, scratch_folder, serving
from grainmesh_bench.workload import Workload

P99_RISE = 3

_QUIET, _BULK = "bench-quiet", "bench-bulk"
_SENDERS = 4
_QUESTIONS = 500
_POLL_S = 0.02


@dataclass(frozen=True)
class Plan:
    grains: int  # in the namespace that is recalled
    imported: int
    per_second: float
    alone_s: float
    seed: int


def _load(db: Client, plan: Plan) -> list[Question]:
    workload = Workload(plan.seed, 0)
    samples = [workload.sample(_QUIET) for _ in range(plan.grains)]
    for start in range(0, plan.grains, BATCH):
        corpus.add_all(db, samples[start : start + BATCH])
    return [Question.about(s, workload) for s in workload.random.choices(samples, k=_QUESTIONS)]


def _compare(where: str, db: Client, plan: Plan, importing: Callable[[], int]) -> Iterator[Figure]:
    questions = _load(db, plan)
    for question in questions:
        question.ask(db)  # to warm the caches

    def ask(number: int) -> Check:
        question = questions[number % len(questions)]
        found = question.ask(db)
        return lambda: question.is_answered_by(found)

    with ThreadPoolExecutor(1) as importer, paced(ask, plan.per_second, _SENDERS) as recalls:
        recalls.stopped.wait(plan.alone_s)
        started = unwritten_at = time.perf_counter()
        added = importer.submit(importing)
        # An import checks its whole file first, and that stage would dilute the one that writes.
        while not wait([added], _POLL_S).done:
            asked_at = time.perf_counter()
            if db.count(namespace=_BULK):
                break
            unwritten_at = asked_at
        corpus.expect_grains("the import's report", added.result(), plan.imported)
        ended = time.perf_counter()
    corpus.expect_grains("the imported namespace", db.count(namespace=_BULK), plan.imported)

    alone = latency(recalls, until=started)
    busy = {"while the import writes": latency(recalls, unwritten_at)}
    if unwritten_at - started > 1 / plan.per_second:  # a small file is checked between two recalls
        busy["before its first batch is stored"] = latency(recalls, started, unwritten_at)
    for stage, timed in ({"alone": alone} | busy).items():
        name = f"{where}: recall {stage}"
        yield Figure(name, timed.calls, "calls")
        yield Figure(f"{name}, p50", timed.p50_ms, "ms")
        yield Figure(f"{name}, p99", timed.p99_ms, "ms")
        yield Figure(f"{name}, worst", timed.worst_ms, "ms")
    yield Figure(f"{where}: the import writes", plan.imported / (ended - unwritten_at), "grains/s")
    rise = max(timed.p99_ms for timed in busy.values()) / alone.p99_ms
    yield Figure(f"{where}: rise of p99 in the worse stage", rise, "times", under=P99_RISE)


def _on_a_server(folder: Path, file: Path, plan: Plan) -> Iterator[Figure]:
    with serving(folder) as server, grainmesh.connect(server.address) as db:

        def importing() -> int:
            with Command("import", file, "--server", server.address, "--json") as command:
                return int(command.report()["added"])

        yield from _compare("server", db, plan, importing)


def _embedded(folder: Path, file: Path, plan: Plan) -> Iterator[Figure]:
    with grainmesh.open(folder, embedder="none") as db:
        yield from _compare("embedded", db, plan, lambda: import_file(db, file).added)


def run(plan: Plan, stores: Collection[str], parent: Path | None) -> Iterator[Figure]:
    with scratch_folder(parent) as scratch:
        file = scratch / "bulk.jsonl"
        corpus.write_lines(file, Workload(plan.seed, 0), _BULK, plan.imported)
        for store, measure in {"server": _on_a_server, "embedded": _embedded}.items():
            if store in stores:
                yield from measure(scratch / store, file, plan)
