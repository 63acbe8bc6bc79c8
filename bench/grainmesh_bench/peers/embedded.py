"""The embedded rows. Each store has a process of its own, and they take turns round by round."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from grainmesh_bench.peers.contenders import CONTENDERS, NOTES
from grainmesh_bench.peers.corpus import Corpus
from grainmesh_bench.peers.loading import Loaded, ask, load
from grainmesh_bench.peers.plan import Plan
from grainmesh_bench.peers.questions import Question
from grainmesh_bench.peers.report import Figure, Sheet
from grainmesh_bench.peers.stores.adapter import text_of
from grainmesh_bench.peers.targets import OURS
from grainmesh_bench.peers.worker import Worker, opened
from grainmesh_node.storage.folder import size_bytes

Open = list[tuple[Loaded, Worker]]
Rounds = Sequence[Sequence[float]]  # of each call's seconds

_WITH_VECTORS = (
    "embedded.batch.vectors",
    "embedded.batch.closed",
    "embedded.hybrid.",
    "embedded.vector.",
)


class _Run:
    def __init__(self, plan: Plan, sheet: Sheet, corpus: Corpus, with_vectors: bool) -> None:
        self._plan = plan
        self._sheet = sheet
        self._corpus = corpus
        self._with_vectors = with_vectors
        self._rows = [
            row
            for row in plan.rows
            if row.startswith("embedded.") and row.startswith(_WITH_VECTORS) == with_vectors
        ]
        self._stores: list[Loaded] = []

    def _enters(self, store: Loaded, *rows: str) -> bool:
        return any(row in self._rows and store.contender.enters(row) for row in rows)

    def _record(self, row: str, store: Loaded, figure: Figure) -> None:
        if self._enters(store, row):
            self._sheet.record(row, store.contender.side, figure)

    def _record_ms(self, row: str, store: Loaded, rounds: Rounds, percentile: int = 50) -> None:
        each = [float(np.percentile(seconds, percentile)) * 1000 for seconds in rounds]
        self._record(row, store, Figure.of(each, sum(map(len, rounds)), store.setting))

    def load(self, parent: Path) -> None:
        plan = self._plan
        row = f"embedded.batch.{'vectors' if self._with_vectors else 'text'}"
        for number, contender in enumerate(CONTENDERS):
            if contender.side in (OURS, *plan.peers) and any(map(contender.enters, self._rows)):
                kind = "with vectors" if self._with_vectors else ""
                what = ", ".join(filter(None, [contender.side, contender.setting, kind]))
                plan.say(f"embedded: loading {what}")
                folder, rounds = parent / str(number), plan.rounds if row in self._rows else 1
                store = load(plan, self._corpus, contender, folder, self._with_vectors, rounds)
                self._stores.append(store)
                self._record(row, store, store.ingest)
                self._record("embedded.batch.closed", store, store.until_closed)
                disk = Figure.of([size_bytes(folder) / store.grains], store.grains, store.setting)
                self._record("embedded.disk", store, disk)

    @contextmanager
    def _reopened(self, *rows: str) -> Iterator[Open]:
        """The stores that enter any of these rows, in fresh processes and at rest."""
        with ExitStack() as stack:
            stores = [
                (store, stack.enter_context(opened(self._plan, store.contender.side, store.place)))
                for store in self._stores
                if self._enters(store, *rows)
            ]
            for _, worker in stores:
                worker.settle()
            yield stores

    def _in_turns(self, stores: Open, method: str, again: bool) -> Iterator[tuple[Loaded, Rounds]]:
        """After a round to warm up. With `again`, each question is timed on its second asking."""
        plan = self._plan
        streams = [store.questions.endless(method) for store, _ in stores]

        def turn(worker: Worker, stream: Iterator[Question]) -> list[float]:
            questions = list(islice(stream, plan.calls))
            if again:
                del questions[len(ask(worker, method, questions, plan.seconds)) :]
            return ask(worker, method, questions, plan.seconds)

        workers = [worker for _, worker in stores]
        turns = [list(map(turn, workers, streams, strict=True))]
        for worker in workers:
            worker.settle()
        turns += [list(map(turn, workers, streams, strict=True)) for _ in range(plan.rounds)]
        for at, (store, _) in enumerate(stores):
            yield store, [rounds[at] for rounds in turns[1:]]

    def lookups(self, method: str) -> None:
        plan, first, warm = self._plan, f"embedded.{method}.first", f"embedded.{method}.warm"
        with self._reopened(first, warm) as stores:
            # Also when only the warm row is wanted, so that it is measured alike either way.
            for store, worker in stores:
                questions = list(islice(store.questions.once_each(method), plan.calls))
                self._record_ms(first, store, [ask(worker, method, questions, plan.seconds)])
            if warm in self._rows:
                for store, rounds in self._in_turns(stores, method, again=True):
                    self._record_ms(warm, store, rounds)

    def searches(self, method: str) -> None:
        rows = {percentile: f"embedded.{method}.p{percentile}" for percentile in (50, 99)}
        with self._reopened(*rows.values()) as stores:
            for store, rounds in self._in_turns(stores, method, again=False):
                for percentile, row in rows.items():
                    self._record_ms(row, store, rounds, percentile)

    def adds(self) -> None:
        """One unbroken stream for each store, so that no pause hides work that adds put off."""
        plan, parts = self._plan, 1 + self._plan.rounds
        with self._reopened("embedded.add") as stores:
            fresh = [self._corpus.fresh() for _ in range(plan.calls * parts if stores else 0)]
            for store, worker in stores:
                homes = random.Random(plan.seed).choices(store.place.namespaces, k=len(fresh))
                adds = [
                    (home, s.grain_type, s.fields) for home, s in zip(homes, fresh, strict=True)
                ]
                seconds, ids = worker.timed("add", adds, plan.seconds * parts)
                read_back = [
                    Question((home, grain_type, id), [(id, text_of(fields))].__eq__)
                    for (home, grain_type, fields), id in zip(adds, ids, strict=False)
                ]
                ask(worker, "get", read_back[::-1], plan.seconds)
                worker.settle()
                rounds = [part for part in np.array_split(seconds, parts) if len(part)]
                rounds = rounds[1:] or rounds  # the first warms up
                rates = [len(part) / float(part.sum()) for part in rounds]
                figure = Figure.of(rates, sum(map(len, rounds)), store.setting)
                self._record("embedded.add", store, figure)


def run(plan: Plan, sheet: Sheet) -> None:
    corpus = Corpus(plan)
    for with_vectors in (False, True):
        with plan.folder() as folder:
            bench = _Run(plan, sheet, corpus, with_vectors)
            bench.load(folder)
            for method in ("get", "newest"):
                bench.lookups(method)
            for method in ("keyword", "hybrid", "vector"):
                bench.searches(method)
            bench.adds()
    for side in NOTES.keys() & plan.peers:
        for name, note in NOTES[side].items():
            sheet.note(f"embedded.{name}", side, note)
