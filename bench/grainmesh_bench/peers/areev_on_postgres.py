"""Areev's only mode with several writers: a process for each, on one PostgreSQL server."""

import math
from contextlib import ExitStack

from grainmesh_bench.peers import postgres
from grainmesh_bench.peers.corpus import Corpus
from grainmesh_bench.peers.loading import batches_of
from grainmesh_bench.peers.plan import Plan
from grainmesh_bench.peers.report import Sheet
from grainmesh_bench.peers.rounds import Round, WrongAnswer, rate
from grainmesh_bench.peers.stores.adapter import Place, text_of
from grainmesh_bench.peers.targets import AREEV_ON_POSTGRES
from grainmesh_bench.peers.worker import Worker, opened

_WRITERS = (1, 2, 4, 8)
_ROUNDS_TO_LOAD = 24  # it writes faster once its dictionary has the common words
_READ_BACK = 3  # of each writer's round; it has no quick get


def _round(plan: Plan, corpus: Corpus, writers: list[Worker]) -> Round:
    shares = [[corpus.fresh() for _ in range(plan.calls)] for _ in writers]
    inputs = [[(s.namespace, s.grain_type, s.fields) for s in share] for share in shares]
    for writer, given in zip(writers, inputs, strict=True):
        writer.begin("add", given, plan.seconds)
    replies = [writer.reply() for writer in writers]
    for share, (_, ids) in zip(shares, replies, strict=True):
        last = list(zip(share, ids, strict=False))[-_READ_BACK:]
        gets = [(s.namespace, s.grain_type, id) for s, id in last]
        if writers[0].timed("get", gets, math.inf)[1] != [
            [(i, text_of(s.fields))] for s, i in last
        ]:
            raise WrongAnswer(f"{AREEV_ON_POSTGRES} gave a wrong answer")
    each = [seconds for seconds, _ in replies]
    return Round([s for seconds in each for s in seconds], max(map(sum, each)))


def measure(plan: Plan, sheet: Sheet, row: str) -> None:
    programs = postgres.programs()
    if programs is None:
        sheet.note(row, AREEV_ON_POSTGRES, "left out, since PostgreSQL is not installed")
        return
    corpus = Corpus(plan)
    with plan.folder() as folder, postgres.server(programs, folder) as url, ExitStack() as stack:
        place = Place(f"{url}?schema=bench", corpus.workload.namespaces)
        writers = [stack.enter_context(opened(plan, "areev", place)) for _ in range(_WRITERS[-1])]
        batches = batches_of(corpus, with_vectors=False)
        _, ids = writers[0].timed("add_batch", batches, plan.seconds * _ROUNDS_TO_LOAD)
        _round(plan, corpus, writers)  # to warm up
        turns = [[_round(plan, corpus, writers[:n]) for n in _WRITERS] for _ in range(plan.rounds)]
    for count, rounds in zip(_WRITERS, zip(*turns, strict=True), strict=True):
        sheet.record(row, AREEV_ON_POSTGRES, rate(rounds, f"writers: {count}"))
    sheet.note(row, AREEV_ON_POSTGRES, f"loaded with {sum(map(len, ids)):,}, and not replicated")
