"""Each feature of a fleet once, through every interface. tests/rules has the corners."""

import pytest

import grainmesh
from grainmesh import CarriedWrite
from tests.support.grains import belief, hashes
from tests.support.nodes import wait_until

VOTERS = ["did:key:a", "did:key:b", "did:key:c"]


def test_a_fleet_decides_and_acts(db):
    policy = {"mode": "quorum", "authorized": VOTERS, "threshold": 2}
    old = db.add("belief", belief(invalidation_policy=policy))
    with pytest.raises(grainmesh.Denied):
        db.supersede(old, {"object": "tea"})
    write = CarriedWrite.supersede(old, {"object": "tea"})
    ballot = db.ballots.open("switch", voters=VOTERS, threshold=2, write=write)
    assert db.ballots.vote(ballot.id, agree=True, voter=VOTERS[0]).outcome is None
    db.ballots.vote(ballot, agree=False, voter=VOTERS[1], reason="no")
    assert [b.proposal.fields["content"] for b in db.ballots.list()] == ["switch"]
    decided = db.acting_as(VOTERS[2]).ballots.vote(ballot.id, agree=True)
    consensus = db.get(db.ballots.wait(ballot.id).outcome)
    assert (consensus.hash, consensus.tallied) == (decided.outcome, True)
    assert consensus.fields["participating_observers"] == VOTERS
    assert consensus.fields["dissent_grains"] == decided.dissenting
    assert hashes(db.history(old)) == [old, decided.written]

    late = db.ballots.wait(db.ballots.open({"n": 1}, voters=VOTERS, duration=0.05))
    assert db.get(late.outcome).fields["context"]["decided_by"] == "deadline"

    action = db.actions.plan("deploy", resource="svc/api", because=[decided.written])
    assert hashes(db.actions.unconfirmed()) == [action]
    action = db.actions.move(db.actions.move(action, "executing"), "failed", fields={"error": "x"})
    assert db.actions.last(resource="svc/api", status="failed").hash == action
    assert hashes(db.actions.explain(resource="svc/api").because) == [decided.written]
    assert db.actions.last(resource="svc/db", status="failed") is None

    goal = db.goals.create("approve")
    task = db.tasks.create("ship", depends_on=[goal])
    assert db.tasks.claim(agent="a") is None
    db.goals.move(goal, "satisfied")
    lost = db.tasks.claim(agent="a", lease=0.05)
    wait_until(lambda: db.tasks.get(task).lease_until is None)
    claim = db.tasks.renew(db.tasks.claim(agent="a"), agent="a", lease=600)
    with pytest.raises(grainmesh.Conflict):
        db.tasks.move(lost, "completed", agent="a")
    db.tasks.move(claim, "completed", agent="a")
    assert db.goals.get(task).fields["goal_state"] == "satisfied"


def test_a_fleet_answers_for_what_it_holds(db):
    consent = db.consents.grant("did:key:ann", "did:key:bot", "store", purposes="support")
    assert db.consents.check("did:key:ann", "did:key:bot", "store", purpose="support")
    assert not db.consents.check("did:key:ann", "did:key:bot", "store", purpose="ads")
    resting = db.add("belief", belief("ann", processing_basis=consent))
    cascade = {"mode": "consent_cascade"}
    db.add("belief", belief("ann", processing_basis=consent, invalidation_policy=cascade))
    db.consents.withdraw(consent)
    assert (db.count(type="belief"), hashes(db.recall("ann", type="belief"))) == (0, [])
    assert hashes(db.report_subject("ann").grains) == [resting]

    plain = db.acting_as("john").add("belief", belief())
    held = db.add("belief", belief(invalidation_policy={"mode": "hold"}))
    derived = db.add("reasoning", {"conclusion": "he is awake", "premises": [plain]})
    db.set_verification(derived, "contested")
    head = db.journal.head()
    report = db.forget_subject("john", all_namespaces=True)
    assert (report.erased, hashes(report.kept), report.derived) == ([plain], [held], [derived])
    db.acting_as("admin").lift_hold(held, "the case is closed")
    assert db.forget_subject("JOHN", mentions=True).erased == [held]
    assert {entry.actor for entry in db.journal.read()} == {"", None, "admin"}
    assert db.journal.verify(head)

    db.set_expiry({"reasoning": 1})
    assert db.get_expiry() == {"reasoning": 1}
    wait_until(lambda: not db.count(type="reasoning"))
    assert db.acting_as("root").drop_namespace("default").count == 4
    assert db.namespaces() == []
    db.forget_subject("root", all_namespaces=True)
    assert list(db.journal.read())[-1].actor is None
    with pytest.raises(grainmesh.Denied):
        db.add("belief", belief(), namespace=grainmesh.SYSTEM_NAMESPACE)
