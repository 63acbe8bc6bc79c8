"""What feedback, promotion, alias and reasoning look-ups and decay cost as a namespace grows."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import grainmesh
from grainmesh import Client
from grainmesh_bench.scale.figures import Figure
from grainmesh_bench.scale.processes import scratch_folder
from grainmesh_bench.trials import Plan, Trial, in_turns
from grainmesh_bench.workload import Workload

_BATCH = 1_000
_DIMENSIONS = 384
_YEAR_MS = 365 * 86_400_000
_FLAT = "flat"  # a namespace with the same grains, and decay turned off
_WEIGHED, _UNWEIGHED = "keyword recall with decay", "keyword recall without decay"


class _Store:
    """Its grains are a year's facts, with an entity and a reasoning for every eight of them."""

    def __init__(self, db: Client, grains: int, seed: int) -> None:
        self._db, self._words = db, Workload(seed, 0)
        self._random = np.random.default_rng(seed)
        tenth, now_ms = grains // 10, int(time.time() * 1000)
        ages_ms = self._random.integers(_YEAR_MS, size=grains - 2 * tenth).tolist()
        facts = [{"fields": self._triple() | {"created_at": now_ms - age}} for age in ages_ms]
        self._facts = self._load("belief", facts)
        db.set_decay(strength=0, namespace=_FLAT)
        named = {"primitive": "entity", "relation": "is_a", "object": "service"}
        names = ({"subject": f"name {n}", "entity_aliases": [f"Alias {n}"]} for n in range(tenth))
        self._entities = self._load("belief", [{"fields": named | own} for own in names])
        self._vectors = self._random.standard_normal((tenth, _DIMENSIONS), np.float32)
        proven = {"conclusion": "roll back", "success_count": 3}
        self._reasonings = self._load(
            "reasoning", [{"fields": proven, "vector": vector} for vector in self._vectors]
        )
        db.flush()
        db.flush(namespace=_FLAT)

    def _triple(self) -> dict[str, Any]:
        return {"subject": self._words.text(1), "relation": "needs", "object": self._words.text(6)}

    def _load(self, kind: str, grains: list[dict[str, Any]]) -> list[str]:
        typed = [{"grain_type": kind, **grain} for grain in grains]
        hashes = []
        for start in range(0, len(typed), _BATCH):
            hashes += self._db.add_batch(typed[start : start + _BATCH])
            self._db.add_batch(typed[start : start + _BATCH], namespace=_FLAT)
        return hashes

    def round(self) -> dict[str, Trial]:
        db, triple = self._db, self._triple()
        used = self._facts[self._random.integers(len(self._facts))]
        before, fact = db.worth(used).successes, db.add("belief", self._triple())
        number = int(self._random.integers(len(self._entities)))
        # Keyword search costs more after writes and supersessions, so both namespaces get them.
        db.primitives.promote(db.add("belief", triple, namespace=_FLAT), "event", namespace=_FLAT)
        near = self._vectors[number] + self._random.standard_normal(_DIMENSIONS) / 10
        recall = partial(db.recall, db.get(used).fields["object"], mode="keyword")
        return {
            "add": Trial(partial(db.add, "belief", triple), lambda new: bool(db.get(new))),
            "feedback": Trial(
                partial(db.feedback, used, True), lambda worth: worth.successes == before + 1
            ),
            "promotion to a workflow": Trial(
                partial(db.primitives.promote, fact, "workflow", {"steps": ["check", "ship"]}),
                lambda new: [g.type for g in db.history(new)] == ["belief", "workflow"],
            ),
            "alias look-up": Trial(
                partial(db.primitives.resolve, f"ALIAS {number}"),
                lambda entity: entity and entity.hash == self._entities[number],
            ),
            "reasoning look-up, with a given vector": Trial(
                partial(db.primitives.find_reasoning, vector=near),
                lambda found: [r.grain.hash for r in found] == [self._reasonings[number]],
            ),
            _WEIGHED: Trial(recall, bool),
            _UNWEIGHED: Trial(partial(recall, namespace=_FLAT), bool),
        }


def run(plan: Plan, parent: Path | None) -> Iterator[Figure]:
    with scratch_folder(parent) as scratch, ExitStack() as stack:
        stores = {}
        for size in (plan.small, plan.large):
            db = stack.enter_context(grainmesh.open(scratch / str(size), embedder="none"))
            stores[size] = _Store(db, size, plan.seed)

        def next_round() -> dict[str, Trial]:
            rounds = ((size, store.round()) for size, store in stores.items())
            return {f"{n}: p50 at {size:,}": t for size, r in rounds for n, t in r.items()}

        timed = in_turns(next_round, plan.rounds, plan.seed)
    for name in dict.fromkeys(label.partition(":")[0] for label in timed):
        labels = [f"{name}: p50 at {size:,}" for size in stores]
        yield from (Figure(label, timed[label].p50_ms, "ms") for label in labels)
        yield Figure(f"{name}: rise", timed[labels[1]].p50_ms / timed[labels[0]].p50_ms, "times")
