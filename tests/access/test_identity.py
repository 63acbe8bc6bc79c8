"""With tokens on, nobody acts or writes under another's name."""

import time

import pytest

from grainmesh import CarriedWrite, Denied
from grainmesh_api import codec, request_ids
from grainmesh_api.calls import Transfer
from grainmesh_api.v1 import fleet_pb2
from tests.support.guarded import ANN, BOB
from tests.support.nodes import wait_until

FORGED = {"author_did": BOB}
NOTE = {"content": "said"}


def refused(reason="ERR_IDENTITY"):
    return pytest.raises(Denied, check=lambda error: error.reason == reason)


def test_the_voter_the_claimant_and_the_actor_are_the_caller(door):
    ns = {"namespace": door.namespace()}
    ann = door.agent("read write vote", ns["namespace"])
    ballot = ann.ballots.open("ship", voters=[ANN, BOB], threshold=2, **ns)
    task = ann.tasks.create("test", **ns)
    for attempt in (
        lambda: ann.ballots.vote(ballot.id, agree=True, voter=BOB, **ns),
        lambda: ann.acting_as(BOB).ballots.vote(ballot.id, agree=True, **ns),
        lambda: ann.tasks.claim(agent=BOB, **ns),
        lambda: ann.acting_as(BOB).add("event", NOTE, **ns),
        lambda: door.admin.acting_as(BOB).add("event", NOTE, **ns),
    ):
        with refused():
            attempt()
    [vote] = ann.ballots.vote(ballot.id, agree=True, **ns).agreeing
    assert ann.get(vote, **ns).fields["observer_id"] == ANN
    ann.acting_as(ANN).tasks.claim(**ns)
    assert ann.tasks.get(task, **ns).grain.fields["assigned_agent"] == ANN
    assert {entry.actor for entry in ann.journal.read(**ns)} == {ANN}


def _blob(fields, namespace):
    return codec.encode("event", fields | {"created_at": 1}, namespace).blob


def _under_its_full_name(namespace):
    payload = codec.payload_of(blob := _blob(NOTE, namespace))
    return codec.pack(blob[2], dict(sorted((payload | FORGED).items())))


def _claimed(db, ns):
    db.tasks.create("t", **ns)
    return db.tasks.claim(**ns).hash


def _ballot(db, write, ns):
    return db.ballots.open(write=write, voters=[ANN], **ns)


ROUTES = {
    "add": lambda db, ns: db.add("event", NOTE | FORGED, **ns),
    "batch": lambda db, ns: db.add_batch(
        [{"grain_type": "event", "fields": fields} for fields in (NOTE, NOTE | FORGED)], **ns
    ),
    "blob": lambda db, ns: db.put_blob(_blob(NOTE | FORGED, **ns)),
    "full name": lambda db, ns: db.put_blob(_under_its_full_name(**ns)),
    "supersede": lambda db, ns: db.supersede(db.add("event", NOTE, **ns), FORGED, **ns),
    "import": lambda db, ns: db.import_transfers(
        [Transfer(codec.Draft(_blob(NOTE | FORGED, **ns)))], **ns
    ),
    "ballot add": lambda db, ns: _ballot(db, CarriedWrite.add("event", NOTE | FORGED), ns),
    "ballot supersede": lambda db, ns: _ballot(
        db, CarriedWrite.supersede(db.add("event", NOTE, **ns), FORGED), ns
    ),
    "plan": lambda db, ns: db.actions.plan("deploy", fields=FORGED, **ns),
    "move action": lambda db, ns: db.actions.move(
        db.actions.plan("deploy", **ns), "executing", fields=FORGED, **ns
    ),
    "goal": lambda db, ns: db.goals.create("g", fields=FORGED, **ns),
    "move goal": lambda db, ns: db.goals.move(
        db.goals.create("g", **ns), "failed", fields=FORGED, **ns
    ),
    "task": lambda db, ns: db.tasks.create("t", fields=FORGED, **ns),
    "move task": lambda db, ns: db.tasks.move(_claimed(db, ns), "completed", fields=FORGED, **ns),
    "consent": lambda db, ns: db.consents.grant(ANN, BOB, "store", fields=FORGED, **ns),
    "a task in another's hands": lambda db, ns: db.add(
        "goal", {"description": "t", "task_status": "in_progress", "assigned_agent": BOB}, **ns
    ),
    "handing a claim on": lambda db, ns: db.supersede(
        _claimed(db, ns), {"assigned_agent": BOB}, **ns
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_anothers_name_needs_the_import_right(server, route):
    ns = {"namespace": server.namespace()}
    with refused():
        ROUTES[route](server.agent("read write vote erase admin", *ns.values()), ns)
    assert server.admin.count(where=FORGED, include_superseded=True, **ns) == 0
    ROUTES[route](server.agent("write import", *ns.values()), ns)


def test_a_new_version_is_its_writers(server):
    ns = {"namespace": server.namespace()}
    ann = server.agent("read write vote", *ns.values())
    bob = server.agent("write vote", *ns.values(), principal=BOB)

    def author(address):
        return ann.get(address, **ns).fields.get("author_did")

    change = {"content": "never said"}
    assert author(ann.supersede(bob.add("event", NOTE | FORGED, **ns), change, **ns)) == ANN
    assert author(ann.supersede(bob.add("event", NOTE, **ns), change, **ns)) is None
    write = CarriedWrite.supersede(bob.add("event", NOTE | FORGED, **ns), change)
    ballot = ann.ballots.open(write=write, voters=[BOB], **ns)
    assert author(bob.ballots.vote(ballot.id, agree=True, **ns).written) == ANN
    task = bob.tasks.create("t", fields=FORGED, **ns)
    assert author(ann.tasks.claim(lease=0.001, **ns).hash) == ANN
    wait_until(lambda: bob.tasks.claim(task, **ns) if _is_pending(ann, task, ns) else None)
    assert ann.tasks.get(task, **ns).grain.fields["author_did"] == BOB


def _is_pending(db, task, ns):
    time.sleep(0.01)  # to stay within the token's rate
    return db.tasks.get(task, **ns).grain.fields["task_status"] == "pending"


def test_a_history_needs_the_import_right(server):
    ns = {"namespace": server.namespace()}
    ann = server.agent("read write", *ns.values())
    first, second = (ann.add("event", NOTE, **ns) for _ in range(2))
    with refused("ERR_VERB"):
        ann.import_transfers([Transfer(hash=first, superseded_by=second)], **ns)
    assert ann.import_transfers([Transfer(codec.Draft(_blob(NOTE, **ns)))], **ns).added == 1


def test_lifting_a_hold_needs_admin_in_its_namespace(door):
    ns = {"namespace": door.namespace()}
    held = door.admin.add("event", NOTE | {"invalidation_policy": {"mode": "hold"}}, **ns)
    with refused("ERR_VERB"):
        door.agent("read write vote erase import", *ns.values()).lift_hold(held, "over", **ns)
    notice = door.agent("admin", *ns.values(), principal=BOB).lift_hold(held, "over", **ns)
    assert door.admin.get(notice, **ns).fields["author_did"] == BOB


def test_anothers_request_id_gives_nothing_of_theirs(door):
    namespace = door.namespace()
    for _ in range(2):
        door.admin.tasks.create("t", namespace=namespace)
    request = fleet_pb2.ClaimTaskRequest(namespace=namespace, request_id=request_ids.mint().hex())
    ann, bob = (
        door.channel(door.token("write", namespace, principal=p).secret) for p in (ANN, BOB)
    )
    first, other, again = (opened.ask("ClaimTask", request, 30) for opened in (ann, bob, ann))
    assert first == again != other
    assert door.admin.get(other.claim.hash, namespace=namespace).fields["assigned_agent"] == BOB
