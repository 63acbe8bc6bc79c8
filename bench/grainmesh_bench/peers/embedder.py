"""Ingest with the default model, until every vector is stored, beside the model's bare rate."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import grainmesh
from grainmesh_bench.peers.bare_model import BareModel, cores
from grainmesh_bench.peers.corpus import BATCH, add_batch
from grainmesh_bench.peers.plan import Plan
from grainmesh_bench.peers.report import Figure, Sheet
from grainmesh_bench.peers.rounds import WrongAnswer
from grainmesh_bench.peers.stores.adapter import text_of
from grainmesh_bench.peers.targets import MODEL, OURS
from grainmesh_bench.scratch import ScratchCluster
from grainmesh_bench.workload import Sample, Workload
from grainmesh_node.embedding.sources import DEFAULT_SOURCE
from grainmesh_router.local.layout import new_layout

Batches = Sequence[Sequence[Sample]]

_REPLICAS = {"embedder.embedded": 0, "embedder.one": 1, "embedder.three": 3}
_GRAINS_A_SECOND = 1_200  # of the plan's round, which makes a round here several times as long
_MOST_ROUNDS = 3
_NAMESPACES = 6  # in each round, so that every replica has some to embed
_FLUSH_S = 600.0


def _rounds(plan: Plan) -> list[Batches]:
    """The first is a short one, to warm up."""
    count = min(plan.rounds, _MOST_ROUNDS)
    workload = Workload(plan.seed, _NAMESPACES * (1 + count))
    share = max(1, min(plan.grains, round(plan.seconds * _GRAINS_A_SECOND)) // _NAMESPACES)
    shares = [max(1, share // 10), *[share] * count]
    return [
        [
            [workload.sample(namespace) for _ in range(min(BATCH, share - start))]
            for namespace in workload.namespaces[number * _NAMESPACES :][:_NAMESPACES]
            for start in range(0, share, BATCH)
        ]
        for number, share in enumerate(shares)
    ]


@contextmanager
def _store(plan: Plan, replicas: int) -> Iterator[grainmesh.Client]:
    if not replicas:
        with plan.folder() as folder, grainmesh.open(folder) as db:
            yield db
        return
    with ScratchCluster(new_layout(1, replicas), [f"--embedder={DEFAULT_SOURCE}"]) as cluster:
        cluster.up()
        with grainmesh.connect(cluster.address) as db:
            yield db


def _ingest(db: grainmesh.Client, batches: Batches) -> float:
    started = time.perf_counter()
    hashes = [add_batch(db, batch) for batch in batches]
    for namespace in dict.fromkeys(batch[0].namespace for batch in batches):
        db.flush(timeout=_FLUSH_S, namespace=namespace)
    spent_s = time.perf_counter() - started
    for batch, own in zip(batches, hashes, strict=True):
        hits = db.recall(text_of(batch[-1].fields), mode="vector", namespace=batch[-1].namespace)
        if hits.pending or own[-1] not in (hit.grain.hash for hit in hits):
            raise WrongAnswer("after a flush, a grain is not found by the vector of its own text")
    return sum(map(len, batches)) / spent_s


def run(plan: Plan, sheet: Sheet) -> None:
    rounds = _rounds(plan)
    texts = [[text_of(s.fields) for batch in batches for s in batch] for batches in rounds]
    grains = sum(map(len, texts[1:]))
    for callers in sorted({1, cores()}) if MODEL in plan.peers else ():
        plan.say(f"embedder: the bare model, callers: {callers}")
        _, *rates = map(BareModel(callers).rate, texts)
        for row in _REPLICAS:
            sheet.record(row, MODEL, Figure.of(rates, grains, f"callers: {callers}"))
    for row, replicas in _REPLICAS.items():
        if plan.wants(row):
            plan.say(row.replace(".", ": "))
            with _store(plan, replicas) as db:
                _, *rates = [_ingest(db, batches) for batches in rounds]
            sheet.record(row, OURS, Figure.of(rates, grains))
