"""CAL gives what `recall`, `scan` and `count` give, and is exact where it goes beyond them."""

import json
import random
from collections import Counter

import pytest

import grainmesh
from grainmesh_node.cal import pipelines, reading, searches
from tests.support.cal import JANUARY_MS, add_events

NAMESPACE = "generated"
WORDS = ["tea", "train", "disk", "fox", "rain"]
VALUES = {
    "subject": ["ann", "bob", 'o"b', "é"],
    "relation": ["likes", "has"],
    "user_id": ["u1", "u2"],
    "importance": [0, 0.25, 0.5, 1],
    "context.n": [1, 2.5, "1", True],
    "created_at": [JANUARY_MS + n for n in (0, 10, 20, 39)],
}
SIGNS = {"eq": "=", "ne": "!=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


@pytest.fixture(scope="module")
def generated(store):
    rng = random.Random(1)
    store.set_decay(strength=0, namespace=NAMESPACE)  # or a search would move the next's scores
    for number in range(120):
        fields = {name: rng.choice(VALUES[name]) for name in ("subject", "relation")}
        fields |= {"object": " ".join(rng.sample(WORDS, 2)), "created_at": JANUARY_MS + number // 3}
        optional = {name: rng.choice(VALUES[name]) for name in ("user_id", "importance")}
        optional |= {
            "context": {"n": rng.choice(VALUES["context.n"])},
            "tags": rng.sample(WORDS, 2),
        }
        fields |= {name: value for name, value in optional.items() if rng.random() < 0.7}
        hash = store.add(
            rng.choice(["belief", "event"]), fields | {"n": number}, namespace=NAMESPACE
        )
        if number % 10 == 0:
            store.supersede(hash, {"relation": "has"}, namespace=NAMESPACE)
    return store


def written(value):
    return json.dumps(value, ensure_ascii=False)


def condition(rng, depth=0):
    """The same condition as CAL and as a `where` map."""
    shape, name = rng.randrange(9 if depth < 3 else 6), rng.choice(list(VALUES))
    if shape >= 7:
        texts, maps = zip(
            *(condition(rng, depth + 1) for _ in range(rng.randint(2, 3))), strict=True
        )
        joint = rng.choice(["and", "or"])
        return f"({f' {joint} '.join(texts)})", {joint: list(maps)}
    if shape == 6:
        text, where = condition(rng, depth + 1)
        return f"NOT ({text})", {"not": where}
    if shape == 5:
        tags = rng.sample(WORDS, rng.randint(1, 2))
        excluding = f"tags EXCLUDE {written(tags)}", {"not": {"tags": {"in": tags}}}
        return rng.choice([(f"tags INCLUDE {written(tags)}", {"tags": tags}), excluding])
    if shape == 4:
        present = rng.random() < 0.5
        return f"{name} IS {'NOT ' * present}NULL", {name: {"exists": present}}
    if shape == 3:
        values = rng.sample(VALUES[name], 2)
        return f"{name} IN ({', '.join(map(written, values))})", {name: {"in": values}}
    value = rng.choice(VALUES[name])
    op = rng.choice(["eq", "ne"] if value is True else list(SIGNS))
    return f"{name} {SIGNS[op]} {written(value)}", {name: {op: value}}


def test_generated_queries_agree_with_the_other_reads(generated):
    rng, db, sizes = random.Random(2), generated, set()
    for _ in range(100):
        text, where = condition(rng)
        kind, superseded = rng.choice([None, "belief", "event"]), rng.random() < 0.3
        head = f"RECALL {kind + 's' if kind else ''} WHERE {text} {'WITH superseded' * superseded}"
        same = {"type": kind, "where": where, "include_superseded": superseded}
        same["namespace"] = NAMESPACE

        def ask(tail, head=head):
            return db.query(f"{head} {tail}", namespace=NAMESPACE)

        grains, k, word = list(db.scan(**same)), rng.randint(1, 12), rng.choice(WORDS)
        sizes.add(len(grains))
        assert [hit.grain for hit in ask("LIMIT 1000")] == grains, head
        assert [hit.grain for hit in ask(f"ORDER BY time OFFSET 2 LIMIT {k}")] == grains[::-1][2:][
            :k
        ]
        assert ask("| COUNT").value == db.count(**same)
        assert ask(f"RECENT {k}") == db.recall(k=k, **same)
        # The last digits of a score change once, when the terms have been loaded into memory.
        before, found = db.recall(word, k=k, **same), ask(f'LIKE "{word}" LIMIT {k}')
        assert found in (before, db.recall(word, k=k, **same))
        by_importance = sorted(grains, key=lambda grain: -grain.fields.get("importance", -1))
        assert [g for g, _ in ask(f"| ORDER BY importance DESC | LIMIT {k}")] == by_importance[:k]
        groups = {row["user_id"]: row["count"] for row in ask("| GROUP BY user_id")}
        assert groups == Counter(grain.fields.get("user_id") for grain in grains)
    assert 0 in sizes
    assert len(sizes) > 25


@pytest.fixture(scope="module")
def many(store):
    """More matches than a page holds, of which the oldest and least relevant stands out."""
    add_events(store, ["tea and a great many other words"], "many", importance=1, subject="first")
    add_events(store, [f"tea {n}" for n in range(1500)], "many", importance=0.5, subject="rest")
    return lambda query: store.query(query, namespace="many")


@pytest.mark.parametrize("source", ["RECALL", 'RECALL LIKE "tea"'])
def test_stages_see_every_match(many, source):
    assert many(f"{source} | COUNT").value == 1501
    assert many(f"{source} | ORDER BY importance DESC | FIRST | SUBJECTS") == ["first"]
    assert many(f"{source} | ORDER BY importance | SUBJECTS") == ["rest", "first"]
    assert many(f"{source} | SUBJECTS") == ["rest", "first"]
    assert len(many(f"{source} WITH dedup(subject) LIMIT 2")) == 2
    assert len(many(f"{source} OFFSET 1495")) == 6
    assert many(f'({source}) EXCEPT (RECALL ABOUT "rest") | SUBJECTS') == ["first"]
    assert many(f"RECALL WHERE hash IN ({source} | HASHES) | COUNT").value == 1501


def test_the_default_limit_says_when_it_was_reached(many):
    assert (len(answer := many("RECALL")), len(answer.warnings)) == (20, 1)
    assert many("RECALL LIMIT 20").warnings == many('RECALL ABOUT "first"').warnings == []


@pytest.mark.parametrize(
    ("module", "limit", "value", "query"),
    [
        (reading, "MAX_READ_GRAINS", 1000, "RECALL | ORDER BY importance"),
        (reading, "MAX_READ_GRAINS", 1000, "RECALL WHERE importance > 0.7 | COUNT"),
        (reading, "MAX_READ_GRAINS", 100, "RECALL | ORDER BY time | FIRST"),
        (reading, "MAX_READ_BYTES", 10_000, "RECALL | GROUP BY subject"),
        (reading, "MAX_SECONDS", -1, "RECALL | GROUP BY subject"),
        (searches, "MAX_HELD", 1200, 'RECALL LIKE "tea" | COUNT'),
        (pipelines, "MAX_HELD", 1200, "(RECALL) EXCEPT (RECALL goals)"),
    ],
)
def test_what_cannot_be_exact_is_refused(many, monkeypatch, module, limit, value, query):
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(grainmesh.InvalidArgument) as raised:
        many(query)
    assert raised.value.reason == "ERR_LIMIT"
    assert len(many("RECALL | OFFSET 1 | LIMIT 5")) == 5
