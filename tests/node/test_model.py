"""The store against a naive twin: a list of dicts that is searched by looking at every one."""

import math
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import grainmesh
from tests.support.grains import hashes, item

WORDS = ["red", "green", "blue"]
namespaces = st.sampled_from(["n", "nn"])
words = st.sampled_from(WORDS)
people = st.sampled_from(["ann", "bob", "eve"])
times = st.integers(1, 6)
shares = st.sampled_from([0.0, 0.5, 1.0])
vectors = st.none() | st.tuples(st.integers(1, 3), *[st.integers(-2, 2)] * 3)
optional = {"user_id": people, "importance": shares, "tags": st.lists(words, max_size=2)}
contents = st.fixed_dictionaries(
    {"subject": people, "relation": st.just("rel"), "object": words, "created_at": times},
    optional=optional,
)
grains = st.tuples(st.sampled_from(["belief", "event"]), contents, vectors)
orderings = st.sampled_from(["eq", "ne", "gt", "gte", "lt", "lte"])
conditions = st.one_of(
    st.tuples(st.sampled_from(["subject", "user_id"]), orderings, people),
    st.tuples(st.sampled_from(["subject", "user_id"]), st.just("in"), st.lists(people, max_size=2)),
    st.tuples(st.just("created_at"), orderings, times),
    st.tuples(st.just("importance"), orderings, shares),
    st.tuples(st.sampled_from(["tags", "object"]), st.just("eq"), words),
    st.tuples(st.just("tags"), st.just("contains"), st.lists(words, min_size=1, max_size=2)),
    st.tuples(st.sampled_from(list(optional)), st.just("exists"), st.booleans()),
).map(lambda parts: {parts[0]: {parts[1]: parts[2]}})
filters = st.recursive(
    conditions,
    lambda inner: st.dictionaries(
        st.sampled_from(["and", "or", "not"]), st.lists(inner, min_size=1, max_size=2), max_size=2
    ),
    max_leaves=4,
)
COMPARE = {
    "eq": lambda have, want: want in have if isinstance(have, list) else have == want,
    "ne": lambda have, want: have != want,
    "gt": lambda have, want: have > want,
    "gte": lambda have, want: have >= want,
    "lt": lambda have, want: have < want,
    "lte": lambda have, want: have <= want,
    "in": lambda have, want: have in want,
    "contains": lambda have, want: set(want) <= set(have),
}


def passes(fields, where):
    def holds(name, test):
        if name in ("and", "or", "not"):
            parts = [passes(fields, part) for part in test]
            return {"and": all(parts), "or": any(parts), "not": not any(parts)}[name]
        ((op, want),) = test.items()
        if op == "exists":
            return (name in fields) == want
        return name in fields and COMPARE[op](fields[name], want)

    return all(holds(name, test) for name, test in where.items())


def cosine(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


class Twins(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.db = grainmesh.open(self.folder, embedder="none")
        self.rows = []
        self.made = 0

    def teardown(self):
        self.db.close()
        shutil.rmtree(self.folder)

    def unique(self, fields):
        self.made += 1
        return fields | {"run_id": str(self.made)}

    def note(self, address, namespace, kind, fields, vector, line=None):
        row = {"hash": address, "namespace": namespace, "type": kind, "fields": fields}
        self.rows.append(row | {"vector": vector, "current": True, "line": line or address})

    @initialize(batch=st.lists(grains, min_size=6, max_size=10))
    def fill(self, batch):
        self.add_batch("n", batch)

    @rule(namespace=namespaces, grain=grains)
    def add(self, namespace, grain):
        kind, fields, vector = grain[0], self.unique(grain[1]), grain[2]
        address = self.db.add(kind, fields, vector=vector, namespace=namespace)
        self.note(address, namespace, kind, fields, vector)

    @rule(namespace=namespaces, batch=st.lists(grains, max_size=4))
    def add_batch(self, namespace, batch):
        batch = [(kind, self.unique(fields), vector) for kind, fields, vector in batch]
        items = [item(kind, vector, **fields) for kind, fields, vector in batch]
        for address, grain in zip(
            self.db.add_batch(items, namespace=namespace), batch, strict=True
        ):
            self.note(address, namespace, *grain)

    @rule(pick=st.integers(0, 99), changes=contents, vector=vectors)
    def supersede(self, pick, changes, vector):
        if not self.rows:
            return
        old = self.rows[-pick % len(self.rows) - 1]
        options = {"vector": vector, "namespace": old["namespace"]}
        if not old["current"]:
            with pytest.raises(grainmesh.Conflict):
                self.db.supersede(old["hash"], changes, **options)
            return
        address = self.db.supersede(old["hash"], changes, **options)
        old["current"] = False
        fields = old["fields"] | changes
        self.note(address, old["namespace"], old["type"], fields, vector, old["line"])

    @rule(pick=st.integers(0, 99))
    def forget(self, pick):
        if self.rows:
            row = self.rows.pop(-pick % len(self.rows) - 1)
            self.db.forget(row["hash"], namespace=row["namespace"])
            assert self.db.get_many([row["hash"]], namespace=row["namespace"]) == [None]

    @rule(lost=st.sampled_from([None, "bm25-index", "vector-index"]))
    def reopen(self, lost):
        self.db.close()
        if lost and (self.folder / lost).exists():
            shutil.rmtree(self.folder / lost)
        self.db = grainmesh.open(self.folder)

    @rule(
        kind=st.sampled_from([None, "belief", "event"]),
        wheres=st.lists(filters, min_size=3, max_size=3),
        old_too=st.booleans(),
        word=words,
        k=st.integers(1, 4),
    )
    def search(self, kind, wheres, old_too, word, k):
        for where in wheres:
            self.compare("n", kind, where, old_too, word, k)

    def compare(self, namespace, kind, where, old_too, word, k):
        db, target = self.db, (1, 2, 0, -1)
        options = {"namespace": namespace, "type": kind, "where": where}
        options["include_superseded"] = old_too
        rows = [
            row
            for row in self.rows
            if row["namespace"] == namespace
            and kind in (None, row["type"])
            and (old_too or row["current"])
            and passes(row["fields"], where)
        ]
        newest = [r["hash"] for r in sorted(rows, key=lambda r: r["fields"]["created_at"])][::-1]
        assert hashes(db.scan(page_size=k, **options)) == newest
        assert hashes(db.recall(k=k, **options)) == newest[:k]
        assert db.count(**options) == len(newest)

        worded = {row["hash"] for row in rows if row["fields"]["object"] == word}
        near = {row["hash"]: cosine(row["vector"], target) for row in rows if row["vector"]}
        for mode, may in [("keyword", worded), ("hybrid", worded | {*near}), ("vector", {*near})]:
            hits = db.recall(word, mode=mode, vector=target, k=k, **options)
            assert len({*hashes(hits)} & may) == len(hits) == min(k, len(may))
        best = sorted(near.values(), reverse=True)[:k]
        assert [near[address] for address in hashes(hits)] == pytest.approx(best, abs=0.02)

    @invariant()
    def everything_agrees(self):
        for namespace in ("n", "nn"):
            self.compare(namespace, None, {}, False, WORDS[self.made % 3], 50)
        for row in self.rows:
            line = [other["hash"] for other in self.rows if other["line"] == row["line"]]
            assert hashes(self.db.history(row["hash"], namespace=row["namespace"])) == line
        for summary in self.db.namespaces():
            rows = [row for row in self.rows if row["namespace"] == summary.name]
            assert summary.types == Counter(row["type"] for row in rows if row["current"])
            assert summary.superseded == sum(not row["current"] for row in rows)


Twins.TestCase.settings = settings(max_examples=12, stateful_step_count=25)
TestAgainstNaiveTwin = Twins.TestCase
