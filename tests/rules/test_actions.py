"""Action records: their lifecycle on every path, and the two questions that they answer."""

from itertools import product

import grpc
import pytest

import grainmesh
from grainmesh import Conflict, Denied, InvalidArgument, NotFound, fleet
from grainmesh_api import codec
from grainmesh_api.calls import Transfer
from grainmesh_api.v1 import fleet_pb2 as pb
from grainmesh_api.v1 import service_pb2
from grainmesh_api.v1.fleet_pb2_grpc import FleetServiceStub
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_router.standalone import serve
from tests.support.clocks import START_MS, race, records_read, refused
from tests.support.grains import ADDRESS, belief, hashes, item

ROUTES = {
    "planned": [],
    "executing": ["executing"],
    "blocked": ["blocked"],
    "confirmed": ["executing", "confirmed"],
    "failed": ["executing", "failed"],
}
LEGAL = {
    ("planned", "executing"),
    ("planned", "blocked"),
    ("blocked", "planned"),
    ("executing", "confirmed"),
    ("executing", "failed"),
}


def record(db, status, resource="svc/api", tool="deploy", **more):
    action = db.actions.plan(tool, resource=resource, **more)
    for step in ROUTES[status]:
        action = db.actions.move(action, step)
    return action


def by_move(db, action, status):
    db.actions.move(action, status)


def by_supersede(db, action, status):
    db.supersede(action, {"action_status": status})


def by_import(db, action, status):
    changes = {"action_status": status, "created_at": START_MS}
    draft = codec.encode_successor(db.get(action).blob, changes, "default")
    if db.import_transfers([Transfer(draft, supersedes=action)]).protected:
        raise Denied("", reason="ERR_ILLEGAL_MOVE")


@pytest.mark.parametrize("move", [by_move, by_supersede, by_import])
def test_only_legal_moves_are_made(embedded, move):
    for before, after in product(ROUTES, ROUTES):
        action = record(embedded, before)
        # A new version with the same status is an edit, though not a move.
        if (before, after) in LEGAL or (before == after and move is not by_move):
            move(embedded, action, after)
            assert embedded.history(action)[-1].fields["action_status"] == after
        else:
            with refused(Denied, "ERR_ILLEGAL_MOVE"):
                move(embedded, action, after)
            assert embedded.get(action).superseded_by is None


def test_a_record_keeps_its_status_and_resource_and_starts_as_planned(embedded):
    action = record(embedded, "failed")
    for changes in ({"action_status": None}, {"resource": "svc/db"}, {"resource": None}):
        with refused(Denied, "ERR_ILLEGAL_MOVE"):
            embedded.supersede(action, changes)
    plain = embedded.add("action", {"tool_name": "search"})
    with refused(Denied, "ERR_ILLEGAL_MOVE"):
        embedded.actions.move(plain, "confirmed")
    assert embedded.actions.last() == embedded.get(action)
    assert embedded.actions.move(plain, "planned") == embedded.actions.last().hash


def test_of_many_movers_one_wins(embedded):
    action = record(embedded, "executing")
    moved = race(lambda status: embedded.actions.move(action, status), ["confirmed", "failed"] * 8)
    (winner,) = (result for result in moved if not isinstance(result, Conflict))
    assert {result.winner for result in moved if result is not winner} == {winner}


def test_the_last_failure_comes_with_all_that_led_to_it(store):
    db = store.db
    first, second, gone = (db.add("belief", belief(name)) for name in "abc")
    record(db, "failed", because=[second])
    link = {"related_to": [{"hash": second, "relation_type": "similar"}]}
    action = db.actions.plan("deploy", resource="svc/api", because=[first, gone], fields=link)
    action = db.actions.move(action, "executing", because=[db.get(second), first])
    action = db.actions.move(action, "failed", fields={"error": "migration"})
    record(db, "failed", "svc/db"), record(db, "confirmed"), db.forget(gone)
    db.supersede(first, {"object": "tea"})
    found = db.actions.explain(resource="svc/api", status="failed")
    assert (found.grain.hash, hashes(found.because)) == (action, [first, second])
    assert (found.grain.fields["is_error"], found.grain.fields["error"]) == (True, "migration")
    assert db.actions.last(resource="svc/api").fields["is_error"] is False
    assert db.actions.last(resource="svc/api", tool_name="restart") is None
    assert db.actions.last(resource="svc/api", namespace="other") is None


def test_what_was_planned_but_never_confirmed(store):
    db, made = store.db, {}
    for status in ROUTES:
        made[status] = record(db, status)
        store.advance(1)
    open_ones = [made[status] for status in ("blocked", "executing", "planned")]
    assert hashes(db.actions.unconfirmed()) == open_ones
    assert hashes(db.actions.unconfirmed(include_failed=True)) == [made["failed"], *open_ones]
    assert hashes(db.actions.unconfirmed(before=START_MS + 2000)) == open_ones[1:]
    assert hashes(db.actions.unconfirmed(resource="svc/db")) == []
    assert hashes(db.actions.find(page_size=2)) == list(reversed(made.values()))


def test_the_last_failure_is_found_without_reading_other_actions(store, monkeypatch):
    wanted = record(store.db, "failed")
    pairs = [("svc/api", "confirmed"), ("svc/db", "failed")] * 1000
    store.db.add_batch(
        item("action", tool_name=f"t{n}", resource=resource, action_status=status)
        for n, (resource, status) in enumerate(pairs)
    )
    load, loaded = NamespaceReader.grain_at, []
    monkeypatch.setattr(NamespaceReader, "grain_at", lambda *a: loaded.append(a) or load(*a))
    assert store.db.actions.last(resource="svc/api", status="failed").hash == wanted
    assert len(loaded) == 1


def test_a_move_costs_the_same_however_long_the_chain(store):
    action, costs = record(store.db, "planned"), set()
    for status in ["blocked", "planned"] * 50:
        with records_read() as read:
            action = store.db.actions.move(action, status)
        costs.add(read["records"])
    assert len(costs) <= 2  # the first version has no predecessor to look at


def test_a_retried_plan_or_move_happens_once(store):
    def twice(steps):
        call = next(steps)
        call.request_id = store.request_id()
        first, second = store.node.write_all([call, call])
        assert first == second == store.node.call(call)
        return first

    action = twice(fleet.move_action(twice(fleet.plan_action("deploy")), "executing"))
    assert (store.db.count(), len(store.db.history(action))) == (1, 2)


def test_bad_input_is_named_as_the_caller_spelled_it(embedded):
    actions, action = embedded.actions, record(embedded, "planned")
    for field, attempt in [
        ("tool_name", lambda: actions.plan("")),
        ("resource", lambda: actions.plan("x", resource="r" * 9000)),
        ("because", lambda: actions.plan("x", because=action)),
        ("because", lambda: actions.plan("x", because=[action] * 1001)),
        ("because[1]", lambda: actions.plan("x", because=[action, "abc"])),
        ("fields", lambda: actions.plan("x", fields=["error"])),
        ("action_status", lambda: actions.plan("x", fields={"action_status": "confirmed"})),
        ("related_to", lambda: actions.plan("x", fields={"related_to": "x"})),
        ("action", lambda: actions.move("abc", "executing")),
        ("status", lambda: actions.move(action, "done")),
        ("status", lambda: actions.last(status="done")),
        ("status", lambda: actions.last(status=[])),
        ("before", lambda: actions.unconfirmed(before="yesterday")),
        ("page_size", lambda: actions.find(page_size=0)),
    ]:
        with refused(InvalidArgument, field=field):
            attempt()
    with pytest.raises(InvalidArgument, match="not the address of an action"):
        actions.move(embedded.add("belief", belief()), "executing")
    with refused(NotFound):
        actions.plan("x", because=[ADDRESS])


def test_pages_of_many_small_reasons_fit_a_plain_stub(tmp_path):
    with (
        serve(tmp_path, port=0, embedder="none") as address,
        grainmesh.connect(address) as db,
        grpc.insecure_channel(address) as channel,
    ):
        old = db.add_batch(item("event", content=str(n)) for n in range(1000))
        new = db.add_batch(item("event", content=f"new {n}") for n in range(1000))
        db.import_transfers(
            Transfer(hash=a, superseded_by=b) for a, b in zip(old, new, strict=True)
        )
        for _ in range(26):
            db.actions.plan("deploy", because=old)
        stub = FleetServiceStub(channel)
        for view in (service_pb2.VIEW_BLOB, service_pb2.VIEW_UNSPECIFIED):
            page = stub.FindActions(pb.FindActionsRequest(view=view))
            assert page.next_page_token
            assert {len(found.because) for found in page.records} == {1000}
        assert page.records[0].grain.grain.action.action_status == "planned"


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("status", ["confirmed", "executing"])
def test_an_import_hides_no_illegal_move_behind_an_edit(embedded, status, backwards):
    action = embedded.actions.plan("deploy")
    edit = codec.encode_successor(embedded.get(action).blob, {"created_at": 1}, "default")
    move = codec.encode_successor(edit.blob, {"created_at": 2, "action_status": status}, "default")
    middle = codec.address_of(edit.blob)
    links = [Transfer(hash=middle, supersedes=action), Transfer(move, supersedes=middle)]
    counts = embedded.import_transfers([Transfer(edit), *links[:: -1 if backwards else 1]])
    reached = embedded.history(action)[-1].fields["action_status"]
    assert (counts.protected, reached) == ((0, status) if status == "executing" else (1, "planned"))
