"""Loads an embedded store by batches, which gives the ingest rows and the store for the others."""

import math
import random
import shutil
import time
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grainmesh_bench.peers.contenders import Contender
from grainmesh_bench.peers.corpus import Corpus
from grainmesh_bench.peers.plan import Plan
from grainmesh_bench.peers.questions import Question, Questions
from grainmesh_bench.peers.report import Figure
from grainmesh_bench.peers.rounds import WrongAnswer
from grainmesh_bench.peers.stores.adapter import Place
from grainmesh_bench.peers.targets import OURS
from grainmesh_bench.peers.worker import Worker, opened
from grainmesh_bench.workload import DIMENSIONS

# A peer's time to load 20,000 grains, in rounds. It grows with the root of their number.
_ROUNDS_TO_LOAD = 40


@dataclass(frozen=True)
class Loaded:
    contender: Contender
    place: Place
    grains: int
    questions: Questions
    setting: str
    ingest: Figure
    until_closed: Figure  # which takes in any indexing that a store put off


def ask(worker: Worker, method: str, questions: Sequence[Question], limit_s: float) -> list[float]:
    """The seconds of each call that the limit left time for."""
    seconds, answers = worker.timed(method, [q.arguments for q in questions], limit_s)
    for question, answer in zip(questions, answers, strict=False):
        if not question.is_right(answer):
            about = ", ".join(value for value in question.arguments if isinstance(value, str))
            raise WrongAnswer(f"{worker.side} gave a wrong answer to {method}({about})")
    return seconds


def batches_of(corpus: Corpus, with_vectors: bool) -> list[tuple[Any, ...]]:
    rows = iter(corpus.vectors if with_vectors else ())
    return [
        (
            batch[0].namespace,
            [(sample.grain_type, sample.fields) for sample in batch],
            [array("f", next(rows).tobytes()) for _ in batch] if with_vectors else None,
        )
        for batch in corpus.batches
    ]


def load(
    plan: Plan, corpus: Corpus, contender: Contender, folder: Path, with_vectors: bool, rounds: int
) -> Loaded:
    """A quick load is repeated from empty. A peer's slow one is cut short after a batch.

    Batches fill one namespace after another, so such a store has fewer of the same namespaces.
    """
    side, batches = contender.side, batches_of(corpus, with_vectors)
    allowed_s = plan.seconds * _ROUNDS_TO_LOAD * math.sqrt(plan.grains / 20_000)
    limit_s = math.inf if side == OURS else allowed_s * contender.load_share
    dimensions = DIMENSIONS if with_vectors else None
    place = Place(str(folder), corpus.workload.namespaces, contender.split, dimensions)
    rates, closed_rates, calls, spent_s = [], [], 0, 0.0
    for _ in range(rounds):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        with opened(plan, side, place) as worker:
            seconds, answers = worker.timed("add_batch", batches, limit_s)
            ids = [id for answer in answers for id in answer]
            if len(set(ids)) != sum(len(batch) for batch in corpus.batches[: len(answers)]):
                raise WrongAnswer(f"{side} did not give each grain of a batch its own id")
            questions = Questions(corpus, ids, plan.seed, strict=side == OURS)
            search = "hybrid" if with_vectors else "keyword"
            method = search if contender.enters(f"embedded.{search}.p50") else "get"
            last = questions.about(len(ids) - 1, method, random.Random(plan.seed))
            ask(worker, method, [last], math.inf)
            closing_since = time.perf_counter()
        closed_rates.append(len(ids) / (sum(seconds) + time.perf_counter() - closing_since))
        rates.append(len(ids) / sum(seconds))
        calls, spent_s = calls + len(seconds), spent_s + sum(seconds)
        if len(ids) < plan.grains or spent_s + sum(seconds) > allowed_s / 2:
            break
    cut_short = f"loaded with {len(ids):,}" if len(ids) < plan.grains else ""
    setting = ", ".join(filter(None, [contender.setting, cut_short]))
    place = place._replace(namespaces=list(dict.fromkeys(b[0] for b in batches[: len(answers)])))
    figures = (Figure.of(each, calls, setting) for each in (rates, closed_rates))
    return Loaded(contender, place, len(ids), questions, setting, *figures)
