"""Goals: their transitions, and what they depend on."""

from itertools import product

import pytest

from grainmesh import Conflict, Denied, InvalidArgument, NotFound
from grainmesh_api import codec
from grainmesh_api.calls import Transfer
from tests.support.clocks import START_MS, race, records_read, refused
from tests.support.grains import ADDRESS, belief

STATES = ["active", "satisfied", "failed", "suspended"]
LEGAL = {
    ("active", "satisfied"),
    ("active", "failed"),
    ("active", "suspended"),
    ("suspended", "active"),
    ("suspended", "failed"),
}


def state_of(db, goal):
    return db.goals.get(goal).fields["goal_state"]


def by_move(db, goal, state):
    return db.goals.move(goal, state)


def by_supersede(db, goal, state):
    return db.supersede(goal, {"goal_state": state})


@pytest.mark.parametrize("move", [by_move, by_supersede])
def test_only_legal_transitions_are_made(embedded, move):
    for before, after in product(STATES, STATES):
        goal = embedded.add("goal", {"description": "ship", "goal_state": before})
        if (before, after) in LEGAL or (before == after and move is by_supersede):
            move(embedded, goal, after)
            assert state_of(embedded, goal) == after
        else:
            with refused(Denied, "ERR_ILLEGAL_MOVE"):
                move(embedded, goal, after)


@pytest.mark.parametrize("move", [by_move, by_supersede])
def test_a_goal_advances_only_after_all_that_it_depends_on(embedded, move):
    db = embedded
    needs = [db.goals.create(name) for name in ("build", "test")]
    goal = db.goals.create("ship", depends_on=needs)
    assert state_of(db, goal) == "suspended"
    for need in needs:
        with refused(Denied, "ERR_DEPENDENCY"):
            move(db, goal, "active")
        move(db, db.supersede(need, {"progress": 0.5}), "satisfied")
    move(db, move(db, goal, "active"), "satisfied")
    assert state_of(db, db.goals.create("announce", depends_on=[goal])) == "active"


def test_no_move_gets_round_a_dependency(embedded):
    db = embedded
    need = db.goals.create("build")
    goal = db.add("goal", {"description": "ship", "depends_on": [need]})
    for changes in ({}, {"depends_on": None}, {"depends_on": []}):
        with refused(Denied, "ERR_DEPENDENCY"):
            db.supersede(goal, {"goal_state": "satisfied"} | changes)
    done = {"goal_state": "satisfied", "created_at": START_MS}
    draft = codec.encode_successor(db.get(goal).blob, done, "default")
    assert db.import_transfers([Transfer(draft, supersedes=goal)]).protected == 1
    db.goals.move(need, "failed")
    with refused(Denied, "ERR_DEPENDENCY"):
        db.goals.move(goal, "satisfied")
    assert state_of(db, db.goals.move(goal, "failed")) == "failed"


@pytest.mark.parametrize("forgotten", [0, -1])
def test_a_dependency_that_is_forgotten_is_not_satisfied(embedded, forgotten):
    db = embedded
    need = db.goals.create("build")
    db.supersede(db.goals.move(need, "satisfied"), {"state_reason": "an edit"})
    goal = db.goals.create("ship", depends_on=[need])
    assert state_of(db, goal) == "active"
    db.forget(db.history(need)[forgotten].hash)
    with refused(Denied, "ERR_DEPENDENCY"):
        db.goals.move(goal, "satisfied")


def test_a_dependency_costs_the_same_however_long_its_chain(embedded):
    db, costs = embedded, []
    for versions in (1, 100):
        need = latest = db.goals.create("build")
        for step in range(versions):
            latest = db.supersede(latest, {"progress": step / 100})
        with records_read() as read:
            goal = db.goals.create("ship", depends_on=[need])
        db.goals.move(latest, "satisfied")
        with records_read() as more:
            db.goals.move(goal, "active")
        costs.append(read + more)
    assert costs[0] == costs[1]


def test_evidence_is_distinct_grains_of_the_namespace(embedded):
    db = embedded
    goal = db.goals.create("ship", fields={"evidence_required": 2})
    one, two = (db.add("belief", belief(name)) for name in "ab")
    for evidence, fields in [
        ([one, one], {}),
        ([one, ADDRESS], {}),
        ([], {"evidence_required": 0}),
    ]:
        with refused(Denied, "ERR_EVIDENCE_REQUIRED"):
            db.goals.move(goal, "satisfied", evidence=evidence, fields=fields)
    done = db.goals.move(goal, "satisfied", evidence=[one, two])
    assert db.get(done).fields["satisfaction_evidence"] == [one, two]


def test_a_reason_belongs_to_one_move(embedded):
    paused = embedded.goals.move(embedded.goals.create("ship"), "suspended", reason="freeze")
    assert embedded.get(paused).fields["state_reason"] == "freeze"
    assert "state_reason" not in embedded.get(embedded.goals.move(paused, "active")).fields


def test_of_many_movers_one_wins(embedded):
    goal = embedded.goals.create("ship")
    moved = race(lambda state: embedded.goals.move(goal, state), ["satisfied", "failed"] * 8)
    assert [r for r in moved if not isinstance(r, Conflict)] == [embedded.goals.get(goal).hash]


def test_bad_input_is_named_as_the_caller_spelled_it(embedded):
    goals, goal = embedded.goals, embedded.goals.create("ship")
    other = embedded.add("belief", belief())
    for field, attempt in [
        ("description", lambda: goals.create("")),
        ("depends_on", lambda: goals.create("x", depends_on=goal)),
        ("depends_on", lambda: goals.create("x", depends_on=[other])),
        ("depends_on", lambda: goals.create("x", fields={"depends_on": [goal]})),
        ("goal", lambda: goals.move("abc", "failed")),
        ("goal", lambda: goals.get(None)),
        ("state", lambda: goals.move(goal, "done")),
        ("evidence[0]", lambda: goals.move(goal, "satisfied", evidence=["log"])),
        ("progress", lambda: goals.move(goal, "satisfied", fields={"progress": 2})),
    ]:
        with refused(InvalidArgument, field=field):
            attempt()
    for attempt in (lambda: goals.get(other), lambda: goals.move(other, "failed")):
        with pytest.raises(InvalidArgument, match="not the address of a goal"):
            attempt()
    with refused(NotFound):
        goals.create("x", depends_on=[goal], namespace="other")
