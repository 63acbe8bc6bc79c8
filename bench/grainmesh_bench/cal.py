"""What a CAL query costs beside the call that it compiles to."""

import itertools
import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import grainmesh
from grainmesh import Client, Hit
from grainmesh_bench.scale.figures import Figure
from grainmesh_bench.scale.processes import scratch_folder
from grainmesh_bench.trials import Trial, in_turns
from grainmesh_bench.workload import Workload
from grainmesh_router.standalone import serve

_BATCH = 1_000
_A_SUBJECT = 20  # beliefs
_BUDGET = 2_000
_LISTING = "RECALL beliefs WHERE subject = $who LIMIT 10"
_CONTEXT = f"""ASSEMBLE FROM a: (RECALL beliefs ABOUT $who), b: (RECALL beliefs LIKE $text),
    c: (RECALL beliefs RECENT 50) BUDGET {_BUDGET} tokens"""
# Each query, and the call that it is set against.
_PAIRS = {
    "CAL by subject, asked before": "recall by subject",
    "CAL by subject, new parameters": "recall by subject",
    "CAL by subject, new text": "recall by subject",
    "CAL keyword search": "keyword recall",
}


def _scores_agree(expected: list[Hit], found: list[Hit]) -> bool:
    """Their last digits change when an index commits or loads."""
    scores = [[hit.score for hit in hits] for hits in (expected, found)]
    return len(expected) == len(found) and np.allclose(scores[0], scores[1])


class _Store:
    def __init__(self, db: Client, size: int, seed: int) -> None:
        self._db, self._words = db, Workload(seed, 0)
        self._random, self._numbers = random.Random(seed), itertools.count()
        self._subjects = [f"user {n}" for n in range(size // _A_SUBJECT)]
        db.set_decay(strength=0)
        grains = [
            {"grain_type": "belief", "fields": self._belief(subject)}
            for subject in self._subjects * _A_SUBJECT
        ]
        for start in range(0, len(grains), _BATCH):
            db.add_batch(grains[start : start + _BATCH])

    def _belief(self, subject: str) -> dict[str, Any]:
        return {"subject": subject, "relation": "needs", "object": self._words.text(8)}

    def round(self) -> dict[str, Trial]:
        """Every call has been made once before, so that the store's own caches serve all alike."""
        db, number = self._db, next(self._numbers)
        who, text = self._random.choice(self._subjects), self._words.text(3)
        listing = partial(db.recall, type="belief", where={"subject": who})
        search = partial(db.recall, text, type="belief")
        listed, found = listing(), search()
        calls: dict[str, Callable[[], Any]] = {
            "recall by subject": listing,
            "CAL by subject, asked before": partial(db.query, _LISTING, {"who": who}),
            "CAL by subject, new parameters": partial(
                db.query, _LISTING, {"who": who, "n": number}
            ),
            "CAL by subject, new text": partial(db.query, f"{_LISTING} -- {number}", {"who": who}),
        }
        calls["CAL by subject, asked before"]()
        searching = partial(db.query, "RECALL beliefs LIKE $text LIMIT 10", {"text": text})
        return {name: Trial(call, listed.__eq__) for name, call in calls.items()} | {
            "keyword recall": Trial(search, partial(_scores_agree, found)),
            "CAL keyword search": Trial(searching, partial(_scores_agree, found)),
            f"ASSEMBLE of {_BUDGET:,} tokens from three sources": Trial(
                partial(db.query, _CONTEXT, {"who": who, "text": text}),
                lambda context: bool(context) and context.details["tokens"] <= _BUDGET,
            ),
        }


def run(rounds: int, grains: int, seed: int, scratch: Path | None) -> Iterator[Figure]:
    for place in ("embedded", "served"):
        with ExitStack() as stack:
            folder = stack.enter_context(scratch_folder(scratch)) / "data"
            if place == "embedded":
                db = stack.enter_context(grainmesh.open(folder, embedder="none"))
                started = time.perf_counter()
                db.query("RECALL")
                elapsed_ms = (time.perf_counter() - started) * 1000
                yield Figure(
                    "the first query of a process, which builds the parser", elapsed_ms, "ms"
                )
            else:
                address = stack.enter_context(serve(folder, port=0, embedder="none"))
                db = stack.enter_context(grainmesh.connect(address))
            latencies = in_turns(_Store(db, grains, seed).round, rounds, seed)
        for name, latency in latencies.items():
            yield Figure(f"{place}: {name}, p50", latency.p50_ms, "ms")
        for name, other in _PAIRS.items():
            ratio = latencies[name].p50_ms / latencies[other].p50_ms
            yield Figure(f"{place}: {name}, against {other}", ratio, "times")
