"""Deadlines and leases through restarts, failover and moves, and an apply that is total."""

import logging
import os
import pickle
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st

from grainmesh import CarriedWrite, Error, fleet
from grainmesh_api import calls, codec
from grainmesh_api.calls import Transfer
from grainmesh_api.codec import Draft
from grainmesh_node import verification, writes
from grainmesh_node.rules.fields import ACTION, GOAL, KEY
from grainmesh_node.state import commands
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage import keys
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.journal import Kind
from grainmesh_router.admin import balancing
from tests.support import strategies
from tests.support.clocks import START_MS, records_read, timed
from tests.support.cluster_load import assert_sound
from tests.support.grains import item
from tests.support.hosted_cluster import hosted_cluster
from tests.support.nodes import rows, wait_until


def pending(db, namespace="default"):
    return db.count(type="goal", where={"task_status": "pending"}, namespace=namespace)


def lease_out(store, count, lease):
    store.db.add_batch(
        item("goal", description=str(n), task_status="pending") for n in range(count)
    )
    for _ in range(count // 100):
        store.together(*(fleet.claim_task(agent="a", lease=lease) for _ in range(100)))


def test_the_ticker_fires_in_every_namespace_without_a_write(tmp_path):
    with timed(tmp_path, ticks=True) as store:
        names = [f"ns{n}" for n in range(40)]
        store.db.ballots.open("later", voters=["a"], duration=3600)
        opening = (fleet.open_ballot("x", voters=["a"], duration=5, namespace=n) for n in names)
        ballots = store.together(*opening)
        store.now_ms += 5000
        for name, ballot in zip(names, ballots, strict=True):
            assert store.db.ballots.wait(ballot, namespace=name).state == "failed"
        assert len(list(store.db.ballots.list())) == 1


def test_a_store_opens_with_all_that_came_due_meanwhile_done(tmp_path):
    with timed(tmp_path) as store:
        lease_out(store, 600, lease=10)
        due, later = (store.db.ballots.open("x", voters=["a"], duration=s) for s in (20, 21))
    with timed(tmp_path, START_MS + 20_000, ticks=True) as store:
        assert [store.db.ballots.get(ballot).state for ballot in (due, later)] == ["failed", "open"]
        assert pending(store.db) == 600


def test_a_clock_that_is_set_back_revives_no_lease(store):
    lease_out(store, 100, lease=10)
    store.advance(10)
    store.now_ms = START_MS
    assert store.db.tasks.claim(agent="b", lease=1).lease_until == START_MS + 11_000


def test_many_leases_end_in_bounded_steps_and_leave_nothing(store):
    lease_out(store, 1000, lease=10)
    with records_read() as read:
        assert 4 <= store.advance(10) <= 20
    assert (pending(store.db), read["records"] <= 10 * 1000) == (1000, True)
    for kind in (keys.TIMER, keys.LEASE):
        assert rows(store.node.database, keys.prefix_of("default") + kind) == {}
    assert store.advance(3600) == 0
    assert list(store.node.verify().problems) == []


def test_a_named_task_is_claimed_while_its_lease_waits_to_be_ended(store):
    store.db.tasks.create("last")
    claim = store.db.tasks.claim(agent="a", lease=11)
    lease_out(store, 300, lease=10)
    store.now_ms += 11_000
    assert store.db.tasks.claim(claim.hash, agent="b").lease_until == START_MS + 71_000


def test_a_timer_that_an_entry_starts_fires_within_that_entry(store):
    def at(seconds, steps):
        return commands.pack(writes.operation_of(next(steps)), "default", START_MS + seconds * 1000)

    claims = [at(s, fleet.claim_task(agent=f"at {s}", lease=2)) for s in (0, 1, 2)]
    results = store.node.log.append([at(0, fleet.create_task("ship")), *claims])
    assert [bool(claim) for claim in results[1:]] == [True, False, True]


def test_timers_survive_a_slot_move_and_the_loss_of_the_ticking_replica(tmp_path):
    with hosted_cluster(tmp_path) as cluster:
        db, name = cluster.connect(), cluster.namespace_in(1)
        here = {"namespace": name}
        goal = db.goals.create("approve", **here)
        db.tasks.create("waits", depends_on=[goal], queue="later", **here)
        task = db.tasks.create("ship", **here)
        claim = db.tasks.claim(agent="a", lease=300, **here)
        ballot = db.ballots.open("ship", voters=["a", "b"], duration=300, **here)
        db.ballots.vote(ballot, agree=True, voter="a", **here)
        balancing.rebalance(cluster.cells, {1: True})
        cluster.await_whole()
        assert db.tasks.get(task, **here).lease_until == claim.lease_until

        cluster.stop((0, 0))
        # Only the log's clock moves on, so a survivor's ticker has to notice.
        tick_elsewhere = commands.pack(commands.Tick(), "elsewhere", ballot.deadline + 60_000)
        cluster.node((0, 1)).log.append([tick_elsewhere])
        assert len(db.ballots.wait(ballot, **here).agreeing) == 1
        wait_until(lambda: pending(db, name) == 2)
        db.goals.move(goal, "satisfied", **here)
        assert db.tasks.claim(agent="b", queue="later", lease=3600, **here)
        cluster.start((0, 0))
        cluster.await_whole()
        assert (db.count(type="consensus", **here), len(db.history(task, **here))) == (1, 3)
        assert_sound(cluster.cells)


# What follows drives bare machines. A number in a step stands for one of the addresses so far.

_WORDS = [
    *("pending", "in_progress", "blocked", "delegated", "completed", "cancelled", "a", "b"),
    *("planned", "executing", "confirmed", "failed", "active", "satisfied", "suspended"),
]
_ODD_FIELDS = [
    *("task_status", "task_queue", "goal_state", "priority", "depends_on", "assigned_agent"),
    *("evidence_required", "satisfaction_evidence", "allowed_transitions", "description"),
    *("action_status", "resource", "related_to", "tool_name", "action_phase", "created_at"),
    *("invalidation_policy", "retention_policy", "processing_basis", "derived_from", "subject"),
]
_SOUND = [
    *((GOAL, {"description": "x", "task_status": s}) for s in ("pending", "in_progress")),
    (GOAL, {"description": "x", "goal_state": "active"}),
    *((ACTION, {"tool_name": "x", "action_status": s}) for s in ("planned", "executing")),
]
_odd = st.dictionaries(
    st.sampled_from(_ODD_FIELDS),
    st.sampled_from(_WORDS) | strategies.values.filter(lambda value: value is not None),
    max_size=4,
)
_KINDS = ["blob", "import", "link", "edit", "forget", "act", "goal", "create", "claim", "take"]
_KINDS += ["renew", "finish", "ballot", "vote", "vote"]
_steps = st.tuples(st.sampled_from(_KINDS), st.integers(0, 59), st.integers(0, 59), _odd)


def _foreign(number, odd, needs):
    code, sound = _SOUND[number % len(_SOUND)]
    fields = sound | ({"depends_on": [needs]} if number % 3 == 0 else {}) | odd
    payload = {KEY[name]: value for name, value in fields.items()} | {"t": "x", "n": number}
    blob = codec.HEADER.pack(1, 0, code, b"\0\0", 0) + codec._encode(payload)
    codec.check_blob(blob)
    return Draft(blob)


def _call(kind, n, m, odd, known, ballots):
    one, other, agent = known[-1 - n % len(known)], known[m % len(known)], "ab"[m % 2]
    draft, address = _foreign(n, odd, other), bytes.fromhex(one)
    writing = {
        "blob": calls.Add("default", [draft]),
        "import": calls.Import("default", [Transfer(draft, supersedes=one)]),
        "link": calls.Import("default", [Transfer(hash=one, superseded_by=other)]),
        "edit": calls.Supersede("default", address, odd, None, actor=agent),
        "forget": calls.Forget("default", address),
    }
    if kind in writing:
        return writing[kind]
    write = CarriedWrite.supersede(one, {"progress": 0.5})
    steps = {
        "act": fleet.move_action(one, ["executing", "failed"][m % 2], because=[other]),
        "goal": fleet.move_goal(one, ["satisfied", "active"][m % 2], evidence=[other]),
        "create": fleet.create_task("x", depends_on=[one, other][: m % 3]),
        "claim": fleet.claim_task(agent=agent, lease=1 + n),
        "take": fleet.claim_task(one, agent=agent, lease=1 + n),
        "renew": fleet.renew_lease(one, agent=agent),
        "finish": fleet.move_task(one, ["completed", "pending", "blocked"][m % 3], agent=agent),
        "ballot": fleet.open_ballot(voters=["a", "b"], threshold=1, duration=60, write=write),
        "vote": fleet.vote(ballots[-1], agree=n % 4 > 0, voter=agent),
    }
    return next(steps[kind])


def _digest(database):
    with database.latest() as snapshot:
        return verification.digest(snapshot)


def digest_after(entries):
    with TemporaryDirectory() as folder, closing(Database(Path(folder))) as database:
        machine = Machine(database)
        for index, entry in enumerate(entries, 1):
            machine.apply(index, entry)
        return _digest(database)


def test_apply_is_total_and_the_same_however_commands_are_grouped(tmp_path, caplog):
    log, known, ballots = [], ["ab" * 32], ["ab" * 32]
    with closing(Database(tmp_path)) as database:
        machine = Machine(database)
        machine.observers.append(
            lambda _, txns: known.extend(
                c.address.hex() for txn in txns for c in txn.changes if c.kind is Kind.ADD
            )
        )

        @settings(max_examples=60)
        @given(st.lists(_steps, min_size=25, max_size=25))
        def apply_some(steps):
            del known[:-8]
            for step in steps:
                call = _call(*step, known, ballots)
                time_ms = START_MS + 2000 * len(log)
                log.append(
                    commands.pack(writes.operation_of(call), "default", time_ms, None, call.actor)
                )
                (result,) = machine.apply(len(log), log[-1:])
                if step[0] == "ballot" and not isinstance(result, Error):
                    ballots.append(result.id)
                machine.publish()

        apply_some()
        digest = _digest(database)
    assert [r.exc_text or r.message for r in caplog.records if r.levelno >= logging.ERROR] == []
    assert len(ballots) > 5

    # Another process orders its sets of strings differently.
    entries = [log[start : start + 7] for start in range(0, len(log), 7)]
    script = (
        "import pickle, sys; from tests.rules.test_timers import digest_after;"
        "print(digest_after(pickle.load(sys.stdin.buffer)))"
    )
    other = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps(entries),
        capture_output=True,
        check=True,
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "1"},
    )
    assert other.stdout.decode().strip() == digest
