"""What makes a ratio mean something: its arithmetic, checked answers and equal durability."""

import asyncio
import math
import shutil
import subprocess
from itertools import islice

import pytest

from grainmesh_bench.peers import table
from grainmesh_bench.peers.children import running
from grainmesh_bench.peers.corpus import Corpus, are_stored
from grainmesh_bench.peers.loading import ask
from grainmesh_bench.peers.plan import Plan
from grainmesh_bench.peers.questions import Questions
from grainmesh_bench.peers.report import Figure, Sheet
from grainmesh_bench.peers.rounds import Work, WrongAnswer
from grainmesh_bench.peers.stores.adapter import Place, text_of
from grainmesh_bench.peers.targets import EMBEDDED_PEERS, OURS
from grainmesh_bench.peers.worker import opened


def plan_for(*rows):
    sizes = {"grains": 60, "namespaces": 2, "rounds": 1, "calls": 10, "seconds": 0.01}
    return Plan(frozenset(rows), (), seed=1, scratch=None, venvs=None, say=print, **sizes)


@pytest.mark.parametrize(
    ("name", "ours", "theirs", "best", "ratio", "met"),
    [
        ("embedded.add", 3000, {"a": 500, "b": 1000}, "b", 3, True),
        ("embedded.add", 2900, {"a": 500, "b": 1000}, "b", 2.9, False),
        ("embedded.keyword.p50", 0.2, {"a": 0.5, "b": 8}, "a", 2.5, True),
        ("embedded.get.warm", 0.04, {"a": 0.7, "b": 0.02}, "b", 0.5, False),
        ("embedded.vector.p50", 0.04, {"a": 0.02}, "a", 0.5, None),
        ("embedded.disk", 740, {"a": 1000, "b": 1700}, "a", 1000 / 740, True),
        ("embedded.disk", 760, {"a": 1000}, "a", 1000 / 760, False),
        ("cluster.single", 2.4, {"a": 1}, "a", 1 / 2.4, True),
        ("cluster.single", 2.6, {"a": 1}, "a", 1 / 2.6, False),
    ],
)
def test_the_ratio_is_to_the_best_peer(name, ours, theirs, best, ratio, met):
    sheet = Sheet(plan_for(name))
    for side, value in {OURS: ours, **theirs}.items():
        sheet.record(name, side, Figure.of([value], 1))
    (row,) = sheet.report().rows
    assert (row.best_peer, row.ratio, row.met) == (best, pytest.approx(ratio), met)
    line = list(table.lines(sheet.report()))[1]
    assert f"{ratio:.2f}×" in line
    assert ("MISSED" in line, " met " in line) == (met is False, met is True)


def test_a_peer_counts_at_the_setting_with_the_best_median():
    sheet = Sheet(plan_for("embedded.add"))
    sheet.record("embedded.add", OURS, Figure.of([100], 1))
    for setting, rounds in {"lucky": [1, 2, 90], "steady": [9, 10, 11], "slow": [3, 3, 3]}.items():
        sheet.record("embedded.add", "peer", Figure.of(rounds, 3, setting))
    (row,) = sheet.report().rows
    assert (row.peers["peer"].setting, row.ratio) == ("steady", 10)


@pytest.mark.parametrize("method", ["get", "newest", "keyword", "hybrid", "vector"])
def test_an_empty_altered_or_foreign_answer_is_wrong(method):
    corpus = Corpus(plan_for())
    records = [(str(at), text_of(sample.fields)) for at, sample in enumerate(corpus.samples)]
    questions = Questions(corpus, [id for id, _ in records], seed=1)
    question = next(q for q in questions.once_each(method) if q.arguments[0] == "bench-0")
    own, foreign = records[:30], records[30:]
    if method == "newest":
        right = [r for r in own[::-1] if r[1].startswith(f"{question.arguments[1]} ")]
    else:
        (right,) = [[r] for r in own if question.is_right([r])]
    assert question.is_right(right)
    for wrong in ([], [(right[0][0], "other text"), *right[1:]], [*right, foreign[0]]):
        assert not question.is_right(wrong)


def test_a_store_that_lost_a_batch_is_caught(tmp_path):
    plan = plan_for()
    corpus = Corpus(plan)
    with opened(plan, OURS, Place(str(tmp_path), corpus.workload.namespaces)) as worker:
        kept = [("bench-0", [(s.grain_type, s.fields) for s in corpus.batches[0]], None)]
        _, (ids,) = worker.timed("add_batch", kept, math.inf)
        ask(worker, "keyword", list(Questions(corpus, ids, 1).once_each("keyword")), math.inf)
        claimed = Questions(corpus, [*ids, *map(str, range(30))], 1)
        with pytest.raises(WrongAnswer, match=r"grainmesh gave a wrong answer to keyword\(bench-1"):
            ask(worker, "keyword", list(islice(claimed.endless("keyword"), 60)), math.inf)


def test_an_add_that_was_acknowledged_but_not_stored_is_caught(embedded):
    def add(sample):
        hash = embedded.add(sample.grain_type, sample.fields, namespace=sample.namespace)
        embedded.forget(hash, namespace=sample.namespace)
        return hash

    work = Work("adds", Corpus(plan_for()).fresh, add, lambda a: are_stored(embedded, a), False)
    with pytest.raises(WrongAnswer, match="adds gave a wrong answer"):
        asyncio.run(work.round(0.01))


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
@pytest.mark.parametrize("side", [OURS, *EMBEDDED_PEERS])
def test_each_store_syncs_every_add(side, tmp_path):
    plan, trace, folder = plan_for(), tmp_path / "trace", tmp_path / "data"
    corpus = Corpus(plan)
    adds = [(s.namespace, s.grain_type, s.fields) for s in corpus.samples[:20]]
    folder.mkdir()
    with opened(plan, side, Place(str(folder), corpus.workload.namespaces)) as worker:
        watch = [
            "strace",
            "-f",
            "-e",
            "trace=fsync,fdatasync",
            "-o",
            trace,
            "-p",
            worker.process.pid,
        ]
        with running(watch, stderr=subprocess.PIPE) as strace:
            if b"attached" not in (said := strace.stderr.readline()):
                pytest.skip(f"strace may not attach here: {said.decode()}")
            worker.timed("add", adds, math.inf)
    assert trace.read_text().count("sync(") >= len(adds)
