"""Granting, checking and ending a consent, and what becomes of the grains that rest on it."""

from itertools import islice

import pytest

from grainmesh import Denied, InvalidArgument, NotFound
from grainmesh_api.calls import Transfer
from grainmesh_api.codec import Draft
from tests.support.files import EXTENSIONS, foreign_blob
from tests.support.grains import ADDRESS, belief, hashes, item
from tests.support.stopped_clock import HOUR_S

CASCADE = {"mode": "consent_cascade"}
WHY = {"supersession_justification": "asked for"}


def grant(db, seconds=None, **more):
    until = seconds and db.now_ms + seconds * 1000
    return db.consents.grant("ann", "bot", {"store", "share"}, valid_to=until, **more)


def allowed(db):
    return bool(db.consents.check("ann", "bot", "store"))


def rest(db, consent, policy=None, **more):
    return db.add("belief", belief(processing_basis=consent, invalidation_policy=policy, **more))


def test_a_check_goes_by_parties_scope_purpose_and_time(stopped):
    consent = grant(
        stopped, 20, purposes=frozenset({"support"}), valid_from=stopped.now_ms + 10_000
    )

    def check(subject="ann", grantee="bot", scope="store", purpose="support"):
        return stopped.consents.check(subject, grantee, scope, purpose=purpose).consent

    assert check() is None
    with pytest.raises(Denied, match="not yet in force"):
        rest(stopped, consent)
    stopped.wait(10)
    assert check() == consent
    others = [check("bob"), check(grantee="x"), check(scope="train"), check(purpose="ads")]
    assert [*others, check(purpose=None)] == [None] * 5
    assert not stopped.consents.check("ann", "bot", "store", purpose="support", namespace="other")
    stopped.wait(10)
    assert check() is None


@pytest.mark.parametrize("ending", ["withdrawn", "by a grain", "expired", "forgotten"])
def test_the_grains_of_an_ended_consent_are_in_no_read(stopped, ending):
    db, consent = stopped, grant(stopped, 60)
    free = db.add("belief", belief(), vector=[0.0, 1.0])
    old = rest(db, consent)
    new = db.supersede(old, {"relation": "loves"}, vector=[1.0, 0.0])
    db.actions.plan("brew", resource="cup", because=[free, new])

    def reads():
        found = [
            hashes(filter(None, db.get_many([free, new]))),
            hashes(db.scan(type="belief")),
            hashes(db.scan(where={"subject": "john"})),
            hashes(db.recall(type="belief")),
            hashes(db.actions.explain(resource="cup").because),
            [c.hash for c in islice(db.watch(), 5) if c.grain and c.hash in (free, new)],
            *(
                hashes(db.recall("coffee", vector=[1.0, 0.0], type="belief", mode=mode))
                for mode in ("keyword", "vector", "hybrid")
            ),
        ]
        counts = [db.count(type="belief"), db.count(where={"subject": "john"})]
        assert {*map(len, found), *counts} == {counts[0]}
        return set().union(*found), db.count(type="belief", include_superseded=True)

    assert reads() == ({free, new}, 3)
    if ending == "withdrawn":
        db.consents.withdraw(consent)
    elif ending == "by a grain":
        db.supersede(consent, {"is_withdrawal": True, "prior_consent": consent, **WHY})
    elif ending == "expired":
        db.wait(60)
    else:
        db.forget(consent, justification="asked for")
    assert reads() == ({free}, 1)
    assert not allowed(db)
    for call in (db.get, db.history, lambda h: db.supersede(h, {"processing_basis": None})):
        with pytest.raises(NotFound):
            call(new)
    with pytest.raises(Denied) as refusal:
        rest(db, consent)
    assert (refusal.value.reason, refusal.value.field) == ("ERR_CONSENT", "processing_basis")
    assert set(hashes(db.report_subject("john").grains)) == {free, old, new}


def test_a_count_leaves_out_only_what_is_hidden(stopped):
    ended, standing = grant(stopped), grant(stopped)
    for basis in (ended, ended, standing, ADDRESS, "a contract"):
        rest(stopped, basis)
    stopped.put_blob(foreign_blob(0x0B, pbasis=ended))
    stopped.put_blob(foreign_blob(pbasis=[ended]))
    stopped.consents.withdraw(ended)
    assert stopped.count() == len(list(stopped.scan())) == 7


def test_a_withdrawal_is_for_good_and_reaches_every_version(stopped):
    first = grant(stopped, fields={"invalidation_policy": {"mode": "soft_locked"}})
    second = stopped.supersede(first, {"scope": ["store"], **WHY})
    rest(stopped, first), rest(stopped, second)
    withdrawal = stopped.consents.withdraw(first, reason="changed my mind")
    assert stopped.count(type="belief") == 0
    assert stopped.get(withdrawal).fields["prior_consent"] == second
    with pytest.raises(Denied, match="grant a new one"):
        stopped.supersede(second, {"scope": ["store", "train"], **WHY})
    with pytest.raises(Denied, match="stays as long as its consent"):
        stopped.forget(withdrawal, justification="untidy")
    stopped.supersede(withdrawal, {"invalidation_reason": "moved away", **WHY})
    assert not allowed(stopped)
    grant(stopped)
    assert (allowed(stopped), stopped.count(type="belief")) == (True, 0)


def test_a_forgotten_version_does_not_outlive_a_withdrawal(stopped):
    first = grant(stopped)
    rest(stopped, first)
    second = stopped.supersede(first, WHY)
    stopped.forget(first, justification="untidy")
    assert allowed(stopped)
    stopped.consents.withdraw(second)
    assert stopped.count(type="belief") == 0


def test_a_held_consent_can_be_withdrawn_and_keeps_its_withdrawal(stopped, stopped_copy):
    consent = grant(stopped, fields={"invalidation_policy": {"mode": "hold"}})
    withdrawal = stopped.consents.withdraw(consent)
    kept = stopped.forget_subject("ann").kept
    assert {(k.hash, k.by) for k in kept} == {(consent, consent), (withdrawal, consent)}
    stopped_copy.restore(stopped)
    assert not allowed(stopped_copy)


@pytest.mark.parametrize("scope", ["grain", "lineage", "subtree"])
def test_a_cascade_erases_what_its_scope_reaches(stopped, scope):
    consent = grant(stopped, 60)
    before, plain = stopped.add("belief", belief()), rest(stopped, consent)
    policy = CASCADE | {"scope": scope}
    target = stopped.supersede(before, {"processing_basis": consent, "invalidation_policy": policy})
    locked = belief(derived_from=[target], invalidation_policy={"mode": "locked"})
    derived = stopped.add("belief", locked)
    everything = {consent, before, plain, target, derived}
    stopped.run(59)
    assert stopped.held() == everything
    stopped.run(1)
    assert everything - stopped.held() == {
        target,
        {"lineage": before, "subtree": derived}.get(scope, target),
    }


def test_a_cascading_grain_cannot_slip_its_consent(stopped):
    target = rest(stopped, grant(stopped), CASCADE)
    for escape in (
        {"invalidation_policy": None},
        {"processing_basis": None},
        {"processing_basis": ADDRESS},
    ):
        with pytest.raises(Denied):
            stopped.supersede(target, escape)
    stopped.supersede(target, {"processing_basis": grant(stopped)})


def test_a_cascade_waits_for_a_hold_and_heeds_a_renewal(stopped):
    hold = {"mode": "hold", "fallback_mode": "consent_cascade"}
    withdrawn, renewed = grant(stopped), grant(stopped, 10)
    doomed, saved = rest(stopped, withdrawn, hold), rest(stopped, renewed, hold)
    stopped.consents.withdraw(withdrawn)
    stopped.run(HOUR_S)
    assert {doomed, saved} <= stopped.held()
    stopped.supersede(renewed, {"valid_to": None, **WHY})
    for held in (doomed, saved):
        stopped.acting_as("root").lift_hold(held, "settled")
    stopped.run(HOUR_S)
    assert {doomed, saved} & stopped.held() == {saved}
    successor = stopped.supersede(saved, {"object": "tea"})
    assert stopped.get(successor).fields["invalidation_policy"]["mode"] == "consent_cascade"


def test_a_cascade_goes_on_past_its_first_page(stopped):
    consent = grant(stopped)
    fields = belief(processing_basis=consent, invalidation_policy=CASCADE | {"scope": "subtree"})
    stopped.add_batch([item("belief", **fields)] * 1100)
    withdrawal = stopped.consents.withdraw(consent)
    assert stopped.count(type="belief") == 0
    stopped.run()
    assert stopped.held() == {consent, withdrawal}


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_restore_neither_ends_a_renewed_consent_nor_revives_a_forgotten_one(
    stopped, stopped_copy, extension
):
    renewed = stopped.consents.grant("cy", "bot", "store", valid_to=stopped.now_ms + 10_000)
    forgotten = grant(stopped)
    saved = rest(stopped, renewed, CASCADE)
    rest(stopped, forgotten)
    stopped.add_batch([item("event", content=f"filler {n}") for n in range(260)])
    stopped.supersede(renewed, {"valid_to": None, **WHY})
    stopped.forget(stopped.supersede(forgotten, WHY), justification="asked for")
    stopped.run(HOUR_S)
    stopped_copy.restore(stopped, extension)
    assert hashes(stopped_copy.scan(type="belief")) == [saved]
    assert stopped_copy.held() == stopped.held()
    with pytest.raises(Denied):
        rest(stopped_copy, forgotten)


def test_an_old_file_brings_back_nothing_that_a_withdrawal_covers(stopped, stopped_copy):
    consent = grant(stopped)
    stopped_copy.restore(stopped)
    withdrawal = stopped_copy.consents.withdraw(consent)
    rest(stopped, consent, CASCADE)
    hidden = rest(stopped, consent)
    stopped_copy.restore(stopped)
    assert stopped_copy.held() == {consent, withdrawal, hidden}
    assert stopped_copy.count(type="belief") == 0


def test_an_import_puts_no_other_type_in_a_consents_place(stopped):
    other = Transfer(Draft(foreign_blob(sj="why")), supersedes=grant(stopped))
    assert stopped.import_transfers([other]).protected == 1


def test_bad_input_names_its_field(stopped):
    consents = stopped.consents
    for field, call in {
        "hash": lambda: consents.withdraw(stopped.add("belief", belief())),
        "scope": lambda: consents.grant("ann", "bot", []),
        "purposes": lambda: grant(stopped, purposes=[]),
        "valid_from": lambda: grant(stopped, valid_from="2030-01-01T00:00:00"),
        "fields": lambda: grant(stopped, fields=["basis"]),
        "subject_did": lambda: grant(stopped, fields={"subject_did": "bob"}),
        "grantee": lambda: consents.check("ann", "", "store"),
    }.items():
        with pytest.raises(InvalidArgument) as refusal:
            call()
        assert refusal.value.field == field
