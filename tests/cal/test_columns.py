"""Stages read the same values as WHERE does, and in the order that the query gives."""

import pytest

FIELDS = {
    "content": "deployed",
    "context": {"extra": "salt", "other": {"extra": 1}},
    "related_to": [{"hash": "0" * 64, "note": "own"}],
    "spice": {"extra": "pepper"},
}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("context.extra", "salt"),
        ("context.other.extra", 1),
        ("extra.spice.extra", "pepper"),
        ("related_to.extra.note", ["own"]),
    ],
)
def test_extra_is_a_plain_key_within_a_free_form_map(store, fresh, name, value):
    store.add("event", FIELDS, namespace=fresh)
    query = f"RECALL WHERE {name} = $v | SELECT {name}"
    wanted = value[0] if isinstance(value, list) else value
    assert store.query(query, {"v": wanted}, namespace=fresh) == [{name: value}]


@pytest.mark.parametrize("source", ['THREAD "s"', 'WHERE session_id = "s"'])
def test_dedup_keeps_the_first_in_the_order_asked_for(store, fresh, source):
    for number, importance in enumerate((0.1, 0.9, 0.5), 1):
        said = {"content": "hello", "session_id": "s", "role": "user", "importance": importance}
        store.add("event", said | {"created_at": number}, namespace=fresh)
    query = f"RECALL {source} WITH dedup(role) | ORDER BY importance DESC | SELECT importance"
    assert store.query(query, namespace=fresh) == [{"importance": 0.9}]
