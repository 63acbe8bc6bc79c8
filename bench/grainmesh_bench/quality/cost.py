"""What a default recall costs beside embedding its query, in one large namespace."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from statistics import median

import grainmesh
from grainmesh_bench.quality.lookups import ID_FIELD, Lookups
from grainmesh_bench.quality.questions import Question
from grainmesh_bench.scale.figures import Figure
from grainmesh_node.embedding import sources
from grainmesh_node.vectors import edge_compaction

TARGET_RATIO = 3

_IN_A_ROW = 20  # the two sides take turns, so that a slow spell of the machine hits both
_BUILD_TIMEOUT_S = 300.0
_CHAT = "id in a chat"


def run(folder: Path, seed: int, grains: int, each: int, source: str | None) -> Iterator[Figure]:
    lookups = Lookups(seed, grains)
    questions = lookups.questions(each)
    random.Random(seed).shuffle(questions)
    with grainmesh.open(folder, embedder=source) as db:
        lookups.load(db)
        db.flush()
        _await_graph(folder / "vector-index", len(lookups.grains))
        found = 0

        def recall(question: Question) -> None:
            nonlocal found
            hits = db.recall(question.text)
            found += any(hit.grain.fields[ID_FIELD] in question.evidence for hit in hits)

        with closing(sources.load(db.describe().embedder)) as model:
            sides = {"embed": lambda question: model.embed([question.text]), "recall": recall}
            times_ms = _time(sides, questions)
    yield Figure("Grains in the namespace", len(lookups.grains), "grains")
    yield Figure("Questions whose answer was among the hits", found / len(questions), "share")
    for name, category in (("All questions", ""), ("Questions about a conversation", _CHAT)):
        embed_ms, recall_ms = (median(times_ms[side, category]) for side in ("embed", "recall"))
        yield Figure(f"{name}: embedding the query alone, p50", embed_ms, "ms")
        yield Figure(f"{name}: default recall, p50", recall_ms, "ms")
        yield Figure(f"{name}: the ratio", recall_ms / embed_ms, "times", TARGET_RATIO)


def _await_graph(folder: Path, points: int) -> None:
    give_up_at = time.monotonic() + _BUILD_TIMEOUT_S
    while not edge_compaction.is_at_rest(folder, points):
        if time.monotonic() > give_up_at:
            raise grainmesh.Error(f"the vector index was not built in {_BUILD_TIMEOUT_S:g} s")
        time.sleep(0.2)


def _time(
    sides: Mapping[str, Callable[[Question], object]], questions: list[Question]
) -> dict[tuple[str, str], list[float]]:
    """By side and category, with all categories under "". Each question is asked once."""
    times_ms = defaultdict(list)
    for start in range(0, len(questions), _IN_A_ROW):
        for side, call in sides.items():
            for question in questions[start : start + _IN_A_ROW]:
                started = time.perf_counter()
                call(question)
                taken_ms = 1000 * (time.perf_counter() - started)
                times_ms[side, ""].append(taken_ms)
                times_ms[side, question.category].append(taken_ms)
    return times_ms
