"""An empty text is often a variable that was not set, so no helper takes it for a missing one."""

import pytest

import grainmesh


@pytest.mark.parametrize(
    ("field", "call"),
    [
        ("at", lambda db: db.primitives.event("deployed", at="")),
        ("metadata", lambda db: db.primitives.event("deployed", metadata="")),
        ("end", lambda db: db.primitives.episode("an outage", end="")),
        ("aliases", lambda db: db.primitives.entity("Acme", aliases="")),
        ("do", lambda db: db.primitives.strategy("the disk fills", "")),
        ("scope", lambda db: db.consents.grant("did:key:a", "did:key:b", "")),
    ],
)
def test_it_is_refused_where_it_can_mean_nothing(embedded, field, call):
    with pytest.raises(grainmesh.InvalidArgument) as caught:
        call(embedded)
    assert caught.value.field == field
    assert embedded.count() == 0


def test_it_is_stored_where_add_would_store_it(embedded):
    decision = embedded.primitives.decision("db", "postgres", rationale="")
    assert embedded.get(decision).fields["decision_rationale"] == ""


def test_a_move_without_a_reason_has_none(embedded):
    goal = embedded.goals.move(embedded.goals.create("ship"), "suspended")
    task = embedded.tasks.move(embedded.tasks.create("test"), "cancelled")
    assert all("state_reason" not in g.fields for g in embedded.get_many([goal, task]))
