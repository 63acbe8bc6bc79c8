"""A token without the verb erase removes nothing, by any way round."""

import pytest

from grainmesh import CarriedWrite, Denied
from grainmesh_api import codec
from grainmesh_api.calls import Transfer
from tests.support.guarded import ANN, BOB

CASCADE = {"mode": "consent_cascade"}
LINEAGE = CASCADE | {"scope": "lineage"}
WHY = {"supersession_justification": "because"}


class Scene:
    """A plain grain, and one that goes with Bob's consent."""

    def __init__(self, door):
        self.ns = ns = {"namespace": door.namespace()}
        self.admin = admin = door.admin
        self.plain = admin.add("event", {"content": "plain"}, **ns)
        self.consent = admin.consents.grant(BOB, ANN, "store", **ns)
        resting = {"processing_basis": self.consent, "invalidation_policy": CASCADE}
        self.resting = admin.add("event", {"content": "resting"} | resting, **ns)

    def left(self):
        return len(list(filter(None, self.admin.get_many([self.plain, self.resting], **self.ns))))

    def withdrawal(self):
        terms = {"subject_did": ANN, "grantee_did": ANN, "scope": ["store"]}
        return terms | {"is_withdrawal": True, "prior_consent": self.consent}


def _carried(db, write, s):
    ballot = db.ballots.open(write=write, voters=[ANN], **s.ns)
    db.ballots.vote(ballot.id, agree=True, **s.ns)


def _take_over_the_consent(db, s):
    db.consents.withdraw(db.supersede(s.consent, WHY | {"subject_did": ANN}, **s.ns), **s.ns)


def _lineage(db, s):
    own = db.consents.grant(ANN, ANN, "store", **s.ns)
    return own, {"processing_basis": own, "invalidation_policy": LINEAGE}


def _cascade_by_a_new_version(db, s):
    own, fields = _lineage(db, s)
    db.supersede(s.plain, fields, **s.ns)
    db.consents.withdraw(own, **s.ns)


def _cascade_by_an_imported_past(db, s):
    own, fields = _lineage(db, s)
    past = codec.encode("event", {"content": "past", "created_at": 1} | fields, **s.ns)
    db.import_transfers([Transfer(past, superseded_by=s.plain)], **s.ns)
    db.consents.withdraw(own, **s.ns)


def _cascade_by_a_version_that_comes_later(db, s):
    own, fields = _lineage(db, s)
    blob = codec.encode("event", {"content": "next", "created_at": 1} | fields, **s.ns).blob
    db.import_transfers([Transfer(hash=s.plain, superseded_by=codec.address_of(blob))], **s.ns)
    db.put_blob(blob)
    db.consents.withdraw(own, **s.ns)


DETOURS = {
    "tombstone": lambda db, s: db.import_transfers(
        [Transfer(hash=s.plain, forgotten=True)], **s.ns
    ),
    "ballot": lambda db, s: _carried(db, CarriedWrite.forget(s.plain), s),
    "withdraw": lambda db, s: db.consents.withdraw(s.consent, **s.ns),
    "add a withdrawal": lambda db, s: db.add("consent", s.withdrawal(), **s.ns),
    "vote a withdrawal": lambda db, s: _carried(db, CarriedWrite.add("consent", s.withdrawal()), s),
    "shorten": lambda db, s: db.supersede(s.consent, WHY | {"valid_to": 1}, **s.ns),
    "take over": _take_over_the_consent,
    "new version": _cascade_by_a_new_version,
    "imported past": _cascade_by_an_imported_past,
    "later version": _cascade_by_a_version_that_comes_later,
}


@pytest.mark.parametrize("name", DETOURS)
def test_it_needs_the_verb_erase(server, name):
    scene = Scene(server)
    with pytest.raises(Denied, match="verb erase"):
        DETOURS[name](server.agent("read write vote import admin", *scene.ns.values()), scene)
    assert scene.left() == 2

    scene = Scene(server)
    DETOURS[name](server.agent("read write vote import erase", *scene.ns.values()), scene)
    assert scene.left() == 1


def test_a_subject_withdraws_their_own_consent_and_a_writer_renews_one(server):
    scene = Scene(server)
    ann = server.agent("write", *scene.ns.values())
    brief = ann.consents.grant(BOB, ANN, "share", valid_to="2090-01-01T00:00:00Z", **scene.ns)
    ann.supersede(brief, WHY | {"valid_to": 4_000_000_000_000}, **scene.ns)
    bob = server.agent("write", *scene.ns.values(), principal=BOB)
    bob.consents.withdraw(scene.consent, **scene.ns)
    assert scene.left() == 1


def test_a_voter_needs_no_verb_for_the_write_that_the_vote_lets_happen(server):
    scene = Scene(server)
    ballot = server.admin.ballots.open(
        write=CarriedWrite.forget(scene.plain), voters=[ANN], **scene.ns
    )
    server.agent("vote", *scene.ns.values()).ballots.vote(ballot.id, agree=True, **scene.ns)
    assert scene.left() == 1
