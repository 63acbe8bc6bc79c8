"""Time queries, with filters, against a twin that keeps a copy of the store for every moment."""

import pytest

from grainmesh.files import export_file, import_file
from tests.node.test_model import passes
from tests.support.grains import hashes
from tests.support.timeline import NAMES, RELATIONS, Timeline


def make(timeline):
    return timeline.chance.choice(["belief", "belief", "event"]), timeline.triple()


def random_filter(chance):
    subject, relation = {"eq": chance.choice(NAMES)}, {"eq": chance.choice(RELATIONS)}
    either = [{"subject": subject}, {"relation": relation}]
    return chance.choice([None, None, {"relation": relation}, {"or": either}, {"not": either}])


def compare(db, timeline):
    chance, moment = timeline.chance, timeline.moment()
    kind, where = chance.choice([None, "belief"]), random_filter(chance)
    options = {"type": kind, "where": where, "namespace": timeline.namespace, **moment}
    rows = [
        row
        for row in reversed(timeline.seen(**moment))
        if kind in (None, row["type"]) and passes(row["fields"], where or {})
    ]
    expected, k = [row["hash"] for row in rows], chance.randint(1, 8)
    assert hashes(db.scan(page_size=k, **options)) == expected, options
    assert hashes(db.recall(k=k, **options)) == expected[:k], options
    assert db.count(**options) == len(expected), options

    word = chance.choice(RELATIONS)
    worded = {row["hash"] for row in rows if row["fields"].get("relation") == word}
    near = {row["hash"] for row in rows if row["type"] != "consent"}
    for mode, may in [("keyword", worded), ("vector", near), ("hybrid", near)]:
        hits = db.recall(word, mode=mode, vector=[1, 0], k=k, **options)
        assert len({*hashes(hits)} & may) == len(hits) == min(k, len(may)), (mode, options)
    return len(expected)


@pytest.mark.parametrize("seed", range(10))
def test_every_read_agrees_with_the_twin(clocked, seed):
    timeline = Timeline(clocked, seed).run(40, make)
    assert sum(compare(clocked, timeline) for _ in range(50)) > 50


@pytest.mark.parametrize("extension", [".jsonl", ".mg", ".mgb"])
def test_an_imported_copy_has_the_same_past(stopped, stopped_copy, tmp_path, extension):
    timeline = Timeline(stopped, len(extension)).run(50, make)
    stopped.wait(3600)
    stopped_copy.now_ms = stopped.now_ms
    export_file(stopped, path := tmp_path / f"all{extension}")
    import_file(stopped_copy, path)
    for _ in range(80):
        moment = timeline.moment()
        found = stopped_copy.scan(namespace=timeline.namespace, **moment)
        assert hashes(found)[::-1] == [row["hash"] for row in timeline.seen(**moment)], moment
