"""The seeded grains that every side is loaded with, and how to tell a right answer about them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from grainmesh import Client
from grainmesh_bench.peers.plan import Plan
from grainmesh_bench.workload import Sample, Workload

BATCH = 500


class Corpus:
    def __init__(self, plan: Plan) -> None:
        self.workload = workload = Workload(plan.seed, plan.namespaces)
        names = workload.namespaces
        shares = (len(range(number, plan.grains, len(names))) for number in range(len(names)))
        self.batches = [
            [workload.sample(name) for _ in range(min(BATCH, share - start))]
            for name, share in zip(names, shares, strict=True)
            for start in range(0, share, BATCH)
        ]
        self.samples = [sample for batch in self.batches for sample in batch]

    @cached_property
    def vectors(self) -> NDArray[np.float32]:
        return self.workload.vectors(len(self.samples))

    def fresh(self) -> Sample:
        return self.workload.sample(self.workload.random.choice(self.workload.namespaces))

    def pick(self) -> int:
        return self.workload.random.randrange(len(self.samples))

    def load(self, db: Client) -> list[str]:
        return [hash for batch in self.batches for hash in add_batch(db, batch)]


def add_batch(db: Client, batch: Sequence[Sample]) -> list[str]:
    grains = [{"grain_type": s.grain_type, "fields": s.fields} for s in batch]
    return db.add_batch(grains, namespace=batch[0].namespace)


def are_stored(db: Client, added: Iterable[tuple[Sample, str]]) -> bool:
    by_namespace = defaultdict(list)
    for sample, hash in added:
        by_namespace[sample.namespace].append((sample, hash))
    for namespace, pairs in by_namespace.items():
        for start in range(0, len(pairs), BATCH):
            samples, hashes = zip(*pairs[start : start + BATCH], strict=True)
            grains = db.get_many(hashes, namespace=namespace)
            for sample, grain in zip(samples, grains, strict=True):
                if grain is None or not sample.fields.items() <= grain.fields.items():
                    return False
    return True


def shares_a_word(query: str, text: str) -> bool:
    """Stemming may have changed a word's ending."""
    return any(f" {word[: max(3, len(word) - 3)]}" in f" {text}" for word in query.split())
