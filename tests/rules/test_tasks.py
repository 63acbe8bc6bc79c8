"""Tasks: one holder each, for the length of a lease."""

from itertools import product

import grpc
import pytest

from grainmesh import Conflict, Denied, InvalidArgument, fleet
from grainmesh_api.v1 import fleet_pb2 as pb
from grainmesh_api.v1.fleet_pb2_grpc import FleetServiceStub
from grainmesh_router.standalone import serve
from tests.support.clocks import START_MS, race, records_read, refused, timed
from tests.support.grains import item

LEGAL = {
    "pending": ["cancelled"],
    "in_progress": ["completed", "blocked", "delegated", "cancelled", "pending"],
    "blocked": ["cancelled"],
    "delegated": ["completed", "cancelled"],
    "completed": [],
    "cancelled": [],
}


def status_of(db, task):
    return db.tasks.get(task).grain.fields["task_status"]


def next_for(db, agent="a", **terms):
    claim = db.tasks.claim(agent=agent, **terms)
    return claim and db.get(claim.hash).fields["description"]


def add_pending(db, count, **fields):
    tasks = (
        item("goal", description=str(n), task_status="pending", **fields) for n in range(count)
    )
    return db.add_batch(tasks)


def move(db, task, status):
    to = "a" if status == "delegated" else None
    return db.tasks.move(task, status, agent="a", delegate_to=to)


def test_only_legal_moves_are_made(embedded):
    db = embedded
    for before, after in product(LEGAL, LEGAL["in_progress"]):
        task = db.tasks.create("ship")
        if before != "pending":
            db.tasks.claim(task, agent="a")
        if before not in ("pending", "in_progress"):
            move(db, task, before)
        if after in LEGAL[before]:
            move(db, task, after)
            assert status_of(db, task) == after
            continue
        with refused(Denied, "ERR_ILLEGAL_MOVE"):
            move(db, task, after)
        if after != before:
            with refused(Denied, "ERR_ILLEGAL_MOVE"):
                db.acting_as("a").supersede(db.goals.get(task).hash, {"task_status": after})


def test_a_supersession_neither_claims_a_task_nor_takes_it_over(embedded):
    db = embedded
    task = db.tasks.create("ship")
    for changes in (
        {"task_status": "in_progress"},
        {"task_status": None},
        {"goal_state": "failed"},
    ):
        with refused(Denied, "ERR_ILLEGAL_MOVE"):
            db.supersede(task, changes)
    claim = db.tasks.claim(agent="a")
    for changes in ({"assigned_agent": "b"}, {"task_status": "completed"}, {"progress": 0.5}):
        with refused(Conflict, "ERR_LEASE_LOST"):
            db.acting_as("b").supersede(claim.hash, changes)
    db.acting_as("a").supersede(claim.hash, {"progress": 0.5})
    assert db.tasks.get(task).lease_until == claim.lease_until
    db.tasks.move(claim, "completed", agent="a")
    assert db.goals.get(task).fields["goal_state"] == "satisfied"


def test_claims_go_by_queue_then_priority_then_age(embedded):
    db = embedded
    for name, priority in [("c", None), ("e", 2**63 - 1), ("b", 0), ("d", 3), ("a", -(2**63))]:
        db.tasks.create(name, priority=priority)
    db.tasks.create("gpu", queue="gpu", priority=0)
    assert [next_for(db) for _ in range(3)] == list("abc")
    db.tasks.create("urgent", priority=1)
    assert [next_for(db) for _ in range(4)] == ["urgent", "d", "e", None]
    assert db.tasks.claim(agent="a", queue="gpu", namespace="other") is None
    assert next_for(db, queue="gpu") == "gpu"


def test_racing_agents_share_out_the_tasks(embedded):
    db, agents = embedded, [f"agent{n}" for n in range(16)]
    tasks = add_pending(db, 100)
    claims = race(lambda agent: list(iter(lambda: next_for(db, agent), None)), agents)
    assert sorted(int(name) for names in claims for name in names) == list(range(100))
    assert {len(db.history(task)) for task in tasks} == {2}


def test_of_many_agents_one_gets_a_named_task_even_if_it_is_done_by_then(embedded):
    db = embedded
    task = db.tasks.create("ship")

    def work(agent):
        return db.tasks.move(db.tasks.claim(task, agent=agent), "completed", agent=agent)

    results = [*race(work, [f"agent{n}" for n in range(16)]), *race(work, ["late"])]
    assert [getattr(result, "reason", None) for result in results].count("ERR_TAKEN") == 16
    assert len(db.history(task)) == 3


def test_the_commands_of_one_entry_see_each_other(store):
    db = store.db
    goal = db.goals.create("approve")
    results = store.together(
        fleet.create_task("waits", depends_on=[goal], priority=1),
        fleet.create_task("free"),
        fleet.claim_task(agent="a"),
        fleet.claim_task(agent="b"),
        fleet.move_goal(goal, "satisfied"),
        fleet.claim_task(agent="c"),
        fleet.claim_task(agent="d"),
    )
    claimed = [results[n] and db.get(results[n].hash).fields["description"] for n in (2, 3, 5, 6)]
    assert claimed == ["free", None, "waits", None]


def test_a_retried_claim_takes_no_second_task(store):
    def sent():
        call = next(fleet.claim_task(agent="a"))
        call.request_id = store.request_id()
        return call, store.node.call(call)

    early, _ = sent()
    add_pending(store.db, 2)
    call, claim = sent()
    assert store.node.write_all([early, call]) == [None, claim]
    assert next_for(store.db) == "1"


def test_a_task_returns_to_the_pool_when_its_lease_ends(store):
    db = store.db
    task = db.tasks.create("ship")
    claim = db.tasks.claim(agent="a", lease=10)
    store.advance(9)
    assert db.tasks.renew(claim, agent="a", lease=10).lease_until == START_MS + 19_000
    with refused(Conflict, "ERR_LEASE_LOST"):
        db.tasks.renew(claim, agent="b")
    store.advance(9.999)
    assert db.tasks.claim(agent="b") is None
    store.advance(0.001)
    assert (status_of(db, task), db.tasks.get(task).lease_until) == ("pending", None)
    assert "assigned_agent" not in db.goals.get(task).fields

    def assert_lost():
        with refused(Conflict, "ERR_LEASE_LOST"):
            db.tasks.renew(claim, agent="a")
        with refused(Conflict, "ERR_LEASE_LOST"):
            db.tasks.move(claim, "completed", agent="a")

    assert_lost()
    again = db.tasks.claim(agent="a")  # the same name, as after a restart
    assert_lost()
    db.tasks.move(again, "completed", agent="a")
    store.advance(3600)
    assert status_of(db, task) == "completed"


def test_a_renewal_by_default_never_shortens_a_lease(store):
    store.db.tasks.create("ship")
    claim = store.db.tasks.claim(agent="a", lease=3600)
    assert store.db.tasks.renew(claim, agent="a") == claim
    store.advance(3590)
    assert store.db.tasks.renew(claim, agent="a").lease_until == store.now_ms + 60_000


def test_blocked_delegated_and_cancelled_tasks_stay_out_of_the_pool(store):
    db = store.db
    add_pending(db, 3)
    blocked, delegated, cancelled = (db.tasks.claim(agent="a") for _ in range(3))
    db.tasks.move(blocked, "blocked", agent="a", reason="no quota")
    db.tasks.move(delegated, "delegated", agent="a", delegate_to="b")
    db.tasks.move(cancelled, "cancelled")
    store.advance(3600)
    assert db.tasks.claim(agent="b") is None
    for lost in (delegated, cancelled):
        with refused(Conflict, "ERR_LEASE_LOST"):
            db.tasks.move(lost, "completed", agent="a")
    db.tasks.move(delegated, "completed", agent="b")
    db.tasks.move(db.tasks.claim(blocked, agent="c"), "pending", agent="c")
    assert next_for(db) == "0"


def test_a_task_waits_for_all_its_dependencies_in_any_order(embedded):
    db = embedded
    needs = add_pending(db, 3, task_queue="first")
    task = db.tasks.create("ship", depends_on=needs)
    for need in (needs[1], needs[0], needs[2]):
        assert db.tasks.claim(agent="a") is None
        with refused(Denied, "ERR_DEPENDENCY"):
            db.tasks.claim(task, agent="a")
        db.tasks.move(db.tasks.claim(need, agent="a"), "completed", agent="a")
    assert [next_for(db), next_for(db)] == ["ship", None]


def test_a_task_leaves_the_pool_with_its_grain_or_its_dependency(store):
    db = store.db
    done = db.goals.move(db.goals.create("approve"), "satisfied")
    stranded = db.tasks.create("stranded", depends_on=[done])
    db.forget(done)
    db.forget(db.tasks.create("forgotten"))
    db.tasks.create("held")
    db.forget(db.tasks.claim(agent="a").hash)
    store.advance(3600)
    assert next_for(db) is None
    db.supersede(stranded, {"depends_on": None})
    assert next_for(db) == "stranded"


def test_tasks_for_another_agent_are_in_nobodys_way(embedded):
    db = embedded
    theirs = add_pending(db, 1100, assigned_agent="b")
    db.tasks.create("anyone's")
    db.tasks.create("urgent", priority=1)
    with refused(Conflict, "ERR_TAKEN"):
        db.tasks.claim(theirs[0], agent="a")
    assert [next_for(db, agent) for agent in "bbaa"] == ["urgent", "0", "anyone's", None]


def test_tasks_that_refuse_claims_do_not_block_the_queue(store):
    db = store.db
    add_pending(db, 1100, invalidation_policy={"mode": "delegated", "authorized": ["b"]})
    db.tasks.create("free")
    assert [next_for(db), next_for(db)] == [None, "free"]
    store.advance(60)
    assert [next_for(db, "b") for _ in range(40)] == [str(n) for n in range(40)]


def test_a_protected_task_makes_its_allowed_transitions_and_still_returns(store):
    db = store.db
    terms = {"invalidation_policy": {"mode": "locked"}, "allowed_transitions": ["in_progress"]}
    task = db.tasks.create("ship", fields=terms)
    with refused(Denied, "ERR_INVALIDATION_DENIED"):
        db.tasks.move(db.tasks.claim(agent="a"), "completed", agent="a")
    store.advance(60)
    assert status_of(db, task) == "pending"


def test_ten_thousand_tasks_wait_on_one_goal_and_then_cost_what_one_does(store):
    db, costs = store.db, []
    for count in (1, 10_000):
        goal = latest = db.goals.create("approve")
        for step in range(20):
            latest = db.supersede(latest, {"progress": step / 20})
        add_pending(db, count, depends_on=[goal])
        assert db.tasks.claim(agent="a") is None
        with records_read() as waking:
            latest = db.goals.move(latest, "satisfied")
        assert waking["records"] < count + 50
        with records_read() as read:
            db.supersede(latest, {"state_reason": "an edit wakes nothing"})
            db.tasks.move(db.tasks.claim(agent="a"), "completed", agent="a")
        costs.append(read)
    assert costs[0] == costs[1]


@pytest.mark.parametrize(
    "batches",
    [lambda every: [every], lambda every: [every[::-1]], lambda every: [[one] for one in every]],
    ids=["whole", "backwards", "one by one"],
)
def test_an_import_brings_the_pool_and_starts_leases_anew(store, tmp_path, batches):
    db = store.db
    done, running = db.tasks.create("done"), db.tasks.create("running")
    db.tasks.create("ready", depends_on=[done])
    db.tasks.create("waiting", depends_on=[running])
    db.tasks.move(db.tasks.claim(agent="a"), "completed", agent="a")
    claim = db.tasks.claim(agent="a", lease=3600)
    with timed(tmp_path / "copy", START_MS + 5000) as copy:
        for batch in batches(list(db.export_transfers())):
            copy.db.import_transfers(batch)
        assert copy.db.tasks.get(claim).lease_until == START_MS + 65_000
        assert [next_for(copy.db, lease=600), next_for(copy.db)] == ["ready", None]
        copy.advance(60)
        assert next_for(copy.db) == "running"


def test_bad_input_is_named_as_the_caller_spelled_it(embedded):
    tasks, task = embedded.tasks, embedded.tasks.create("ship")
    for field, attempt in [
        ("description", lambda: tasks.create("x" * 9000)),
        ("queue", lambda: tasks.create("x", queue="")),
        ("priority", lambda: tasks.create("x", priority=1.5)),
        ("task_status", lambda: tasks.create("x", fields={"task_status": "completed"})),
        ("agent", lambda: tasks.claim()),
        ("queue", lambda: tasks.claim(task, agent="a", queue="gpu")),
        ("lease", lambda: tasks.claim(agent="a", lease=0)),
        ("lease", lambda: tasks.claim(agent="a", lease="60")),
        ("lease", lambda: tasks.renew(task, agent="a", lease=1e9)),
        ("claim", lambda: tasks.renew(None, agent="a")),
        ("task", lambda: tasks.move(None, "completed", agent="a")),
        ("status", lambda: tasks.move(task, "in_progress", agent="a")),
        ("delegate_to", lambda: tasks.move(task, "delegated", agent="a")),
    ]:
        with refused(InvalidArgument, field=field):
            attempt()
    with pytest.raises(InvalidArgument, match="not a task"):
        tasks.claim(embedded.goals.create("a goal"), agent="a")
    with refused(Denied, "ERR_IDENTITY", "agent"):
        embedded.acting_as("a").tasks.claim(agent="b")


def test_a_task_through_plain_stubs(tmp_path):
    with (
        serve(tmp_path, port=0, embedder="none") as address,
        grpc.insecure_channel(address) as line,
    ):
        stub = FleetServiceStub(line)
        task = stub.CreateTask(pb.CreateTaskRequest(description="ship", priority=0)).hash
        claim = stub.ClaimTask(pb.ClaimTaskRequest(agent="a")).claim
        assert not stub.ClaimTask(pb.ClaimTaskRequest(agent="b")).HasField("claim")
        found = stub.GetTask(pb.GetTaskRequest(task=task)).task
        goal = found.grain.grain.goal
        assert (goal.assigned_agent, goal.priority, found.lease_until) == (
            "a",
            0,
            claim.lease_until,
        )
        with pytest.raises(grpc.RpcError) as lost:
            stub.MoveTask(pb.MoveTaskRequest(task=claim.hash, status="completed", agent="b"))
        assert lost.value.code() == grpc.StatusCode.ABORTED
