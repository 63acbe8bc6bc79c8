"""Decay, use and worth on a stopped clock, and what becomes of them as grains change."""

import pytest

import grainmesh
from grainmesh import NotFound, fleet, primitives
from grainmesh_api import request_ids
from grainmesh_api.calls import Selection
from grainmesh_node import uses
from grainmesh_node.query import weights
from grainmesh_node.query.plan import Plan
from grainmesh_node.storage import keys
from grainmesh_node.storage.namespace import NamespaceReader
from tests.support.clocks import refused
from tests.support.grains import belief, hashes, item
from tests.support.nodes import rows

DAY_S = 86_400
USAGE = keys.prefix_of("default") + keys.USAGE


@pytest.fixture
def db(stopped):
    """Uses reach the log only when a test flushes them."""
    stopped.node.uses._routine.close()
    return stopped


def scores(db, query="coffee", **options):
    return [(hit.grain.hash, hit.score) for hit in db.recall(query, mode="keyword", **options)]


def usage_rows(db):
    return {key: value for key, value in rows(db.node.database, USAGE).items() if key != USAGE}


def test_each_primitive_halves_in_its_time_and_nothing_is_deleted(db):
    p = db.primitives
    by_days = {
        35: [p.episode("a")],
        58: [p.fact("a", "b", "c"), p.decision("a", "b"), p.reasoning("a", "b")],
        173: [p.strategy("a", "b"), p.workflow("a", ["b"]), p.skill("a", "b")],
    }
    consent = db.add("consent", {"subject_did": "a", "grantee_did": "b", "scope": ["c"]})
    lasting, passed = [p.entity("a"), p.task("a"), p.event("a"), consent], 0
    for days, grains in by_days.items():
        db.run((days - passed) * DAY_S)
        passed = days
        assert [db.worth(grain).activation for grain in grains] == [0.5] * len(grains)
    db.run(36_500 * DAY_S / 2)
    assert [db.worth(grain).activation for grain in lasting] == [1] * 4
    assert db.count() == 11


def test_a_reasoning_decays_by_its_record(db):
    good, bad = (db.primitives.reasoning("a", "b") for _ in range(2))
    db.feedback(good, True)
    db.feedback(bad, False)
    db.wait(116 * DAY_S)
    assert (db.worth(good).activation, db.worth(bad).activation) == (0.5, 0.0625)


def test_decay_is_mild_unless_its_strength_is_raised(db):
    old = db.add("belief", belief(object="coffee with milk"))
    db.add("event", {"content": "tea"})
    before = dict(scores(db, "coffee milk"))[old]
    db.wait(3650 * DAY_S)
    new = db.add("belief", belief(object="coffee"))
    db.set_decay(strength=0)
    flat = dict(scores(db, "coffee milk"))[old]
    db.set_decay()
    assert before > 0 and scores(db, "coffee milk")[0] == (old, pytest.approx(0.95 * flat))
    assert scores(db, "coffee milk", known_at=db.now_ms)[0] == (old, flat)
    db.set_decay(strength=0.9)
    assert hashes(db.recall("coffee milk", mode="keyword")) == [new, old]


def test_a_use_counts_from_the_next_day_so_a_repeated_recall_is_the_same(db):
    used, idle = (db.add("belief", belief(subject=name)) for name in ("ann", "bob"))
    db.wait(58 * DAY_S)
    first = scores(db, "ann")
    db.node.uses.flush()
    db.wait(60)
    assert scores(db, "ann") == first
    assert (db.worth(used).activation, db.worth(idle).activation) == (1, 0.5)
    db.wait(DAY_S)
    (ahead, high), (_, low) = scores(db)
    assert ahead == used and high / low == pytest.approx(1.025, abs=0.001)


def test_reads_write_nothing_and_a_days_uses_are_one_entry(db):
    db.add_batch([item("belief", **belief())] * 5 + [item("event", content="coffee")])
    applied = db.node.machine.applied
    scores(db)
    db.node.uses.flush()
    db.wait(2 * DAY_S)
    db.recall()
    list(db.scan())
    scores(db, known_at=db.now_ms)
    db.node.uses.flush()
    assert db.node.machine.applied == applied
    for _ in range(3):
        for _ in range(20):
            scores(db)
        db.node.uses.flush()
    assert (db.node.machine.applied, len(usage_rows(db))) == (applied + 1, 5)


def test_uses_leave_cached_grains_and_answers_alone(db):
    db.add("belief", belief())
    for day in range(2):  # the first use of all is noted in the namespace's state
        db.wait(DAY_S)
        db.recall()
        scores(db)
        cached, head = set(db.node.database.cache.entries), db.journal.head()
        before = usage_rows(db)
        db.node.uses.flush()
        assert usage_rows(db) != before
        assert not day or cached <= set(db.node.database.cache.entries)
    assert len(cached) == 3 and db.journal.head() == head


def test_waiting_uses_are_bounded_and_a_dropped_one_is_made_up(db, monkeypatch):
    monkeypatch.setattr(uses, "MAX_WAITING", 3)
    db.add_batch([item("belief", **belief())] * 5)
    db.wait(DAY_S)
    for refreshed in (3, 5):
        scores(db)
        db.node.uses.flush()
        assert len(usage_rows(db)) == refreshed


def test_only_what_is_returned_is_used(db):
    near = db.add("belief", belief(), vector=[1, 0])
    far = db.add("belief", belief(), vector=[1, 0.1], namespace="other")
    failed = db.primitives.reasoning("a", "b", vector=[0, 1], fields={"failure_count": 1})
    proven = db.primitives.reasoning("a", "b", vector=[0, 1], fields={"success_count": 1})
    db.wait(DAY_S)
    db.recall(vector=[1, 0], mode="vector", k=1, namespaces=["default", "other"])
    db.primitives.find_reasoning(vector=[0, 1])
    db.node.uses.flush()
    assert [db.worth(g).used_at for g in (near, proven, failed)] == [db.now_ms, db.now_ms, None]
    assert db.worth(far, namespace="other").used_at is None


def test_closing_a_store_keeps_its_uses(tmp_path):
    with grainmesh.open(tmp_path, embedder="none") as db:
        old = db.add("belief", belief(created_at=1000))
        db.recall("coffee")
    with grainmesh.open(tmp_path, embedder="none") as db:
        assert db.worth(old).used_at


def test_nothing_is_weighed_where_nothing_has_aged(db):
    def is_weighed(**selection):
        with db.node.database.read() as snapshot:
            reader = NamespaceReader(snapshot, "default")
            return bool(weights.weigher(reader, reader.load_state(), Plan(Selection(**selection))))

    db.add("event", {"content": "a", "created_at": 1000})
    db.add("belief", belief())
    assert not is_weighed()
    db.wait(DAY_S)
    assert is_weighed()
    db.wait(-DAY_S)
    assert not is_weighed()
    db.add("belief", belief(created_at=1000))
    assert is_weighed() and not is_weighed(type="event")
    db.primitives.episode("a")
    assert is_weighed(type="event")


def test_a_retry_counts_once(db):
    fact = db.add("belief", belief())
    action = db.actions.move(db.actions.plan("deploy", because=[fact]), "executing")
    for steps in (primitives.feedback(fact, True), fleet.move_action(action, "failed")):
        call = next(steps)
        call.request_id = request_ids.mint(db.now_ms)
        assert db.node.call(call) == db.node.call(call)
    assert (db.worth(fact).successes, db.worth(fact).failures) == (1, 1)


def test_worth_follows_the_claim_and_not_a_correction(db):
    first = db.add("belief", belief())
    db.feedback(first, False)
    tagged = db.supersede(first, {"tags": ["drinks"]})
    action = db.actions.move(db.actions.plan("order", because=[first, tagged]), "executing")
    corrected = db.supersede(tagged, {"object": "tea"})
    db.supersede(action, {"action_status": "failed"})
    db.feedback(first, False)
    assert [db.worth(version).failures for version in (first, tagged, corrected)] == [3, 3, 0]


def test_worth_goes_with_its_grain(db):
    forgotten, erased, dropped = (db.add("belief", belief(subject=n)) for n in "abc")
    action = db.actions.move(db.actions.plan("deploy", because=[forgotten]), "executing")
    for grain in (forgotten, erased, dropped):
        db.feedback(grain, True)
    db.wait(DAY_S)
    scores(db)
    db.forget(forgotten)
    db.forget_subject("b")
    db.actions.move(action, "confirmed")
    db.node.uses.flush()
    assert len(usage_rows(db)) == 1
    with refused(NotFound):
        db.worth(forgotten)
    db.set_decay(strength=0.5)
    db.drop_namespace("default")
    assert (usage_rows(db), db.get_decay().strength) == ({}, 0.05)
    assert not db.node.verify().problems


@pytest.mark.parametrize("extension", [".jsonl", ".mg", ".mgb"])
def test_an_export_carries_worth_and_promotions_once(db, stopped_copy, extension):
    fact = db.primitives.fact("a", "b", "c")
    action = db.actions.move(db.actions.plan("deploy", because=[fact]), "executing")
    db.actions.move(action, "failed")
    db.feedback(fact, True)
    task = db.primitives.promote(fact, "task")
    used = db.primitives.entity("Ann", aliases=["Annie"]), db.add("belief", belief())
    db.wait(10 * DAY_S)
    scores(db)
    db.node.uses.flush()
    db.wait(DAY_S)
    for _ in range(2):
        stopped_copy.restore(db, extension)
        for grain in (fact, task, *used):
            assert stopped_copy.worth(grain) == db.worth(grain)
    assert scores(stopped_copy) == scores(db)
    assert [grain.type for grain in stopped_copy.history(task)] == ["belief", "goal"]
    assert stopped_copy.primitives.resolve("annie").hash == used[0]
    stopped_copy.feedback(fact, True)
    stopped_copy.restore(db, extension)
    assert stopped_copy.worth(fact).successes == 2
