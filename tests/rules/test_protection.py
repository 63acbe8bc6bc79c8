"""Every mode and scope of a policy, against every path that could end a grain."""

import itertools
from contextlib import suppress

import pytest

import grainmesh
from grainmesh import CarriedWrite, Conflict, Denied, InvalidArgument, NotFound
from grainmesh.files import import_file
from grainmesh_api import codec
from grainmesh_api.calls import Transfer
from grainmesh_api.codec import Draft
from grainmesh_api.schema import TYPES
from grainmesh_node.rules import links
from tests.support import files
from tests.support.files import EXTENSIONS, address, foreign_blob
from tests.support.grains import belief, hashes, item
from tests.support.stopped_clock import HOUR_S, START_S

VOTERS = ["ann", "bob", "cy"]
POLICIES = {
    "open": {"mode": "open"},
    "consent_cascade": {"mode": "consent_cascade"},
    "ran_out": {"mode": "timed", "locked_until": START_S},
    "soft_locked": {"mode": "soft_locked"},
    "locked": {"mode": "locked"},
    "unknown": {"mode": "sealed_forever"},
    "timed": {"mode": "timed", "locked_until": START_S + 10**6},
    "timed_without_end": {"mode": "timed"},
    "delegated": {"mode": "delegated", "authorized": ["ann"]},
    "quorum": {"mode": "quorum", "authorized": VOTERS, "threshold": 2},
    "hold": {"mode": "hold"},
}
FREE = {"open", "consent_cascade", "ran_out"}
WHY = "it was wrong"


def protected(mode, **terms):
    return belief(invalidation_policy=POLICIES[mode] | terms)


def by_ballot(db, write, namespace, voters=VOTERS):
    ballot = db.ballots.open("do it", voters=voters, threshold=2, write=write, namespace=namespace)
    for voter in voters[:2]:
        ballot = db.ballots.vote(ballot, agree=True, voter=voter, namespace=namespace)
    return ballot


def successor_blob(target, namespace):
    fields = belief("eve", created_at=1000, derived_from=[target])
    return codec.encode("belief", fields, namespace).blob


def paths(db, folder):
    """Each way to end a grain, with the modes that give way to it besides the free ones."""

    def imported(extension, content):
        def path(target, name):
            file = folder / f"change{extension}"
            file.write_bytes(content(target, successor_blob(target, name)))
            import_file(db, file, namespace=name)

        return path, set()

    def expire(_, name):
        db.set_expiry({"belief": 1}, namespace=name)
        db.run(1, name)

    def lines(**told):
        return imported(".jsonl", lambda h, _: files.json_lines({"hash": h, **told}))

    ann, change, justified = db.acting_as("ann"), {"object": "tea"}, {"soft_locked"}
    voted = {"delegated", "quorum"}
    erasing = POLICIES.keys() - {"hold"}
    return {
        "supersede": (lambda h, n: db.supersede(h, change, namespace=n), set()),
        "strip": (lambda h, n: db.supersede(h, {"invalidation_policy": None}, namespace=n), set()),
        "justified": (
            lambda h, n: db.supersede(h, {"supersession_justification": WHY}, namespace=n),
            justified,
        ),
        "delegate": (lambda h, n: ann.supersede(h, change, namespace=n), {"delegated"}),
        "forget": (lambda h, n: db.forget(h, justification=" ", namespace=n), set()),
        "forget why": (lambda h, n: db.forget(h, justification=WHY, namespace=n), justified),
        "contest": (lambda h, n: db.set_verification(h, "contested", namespace=n), set()),
        "ballot": (lambda h, n: by_ballot(db, CarriedWrite.supersede(h, change), n), voted),
        "ballot forget": (lambda h, n: by_ballot(db, CarriedWrite.forget(h), n), voted | justified),
        "strangers": (
            lambda h, n: by_ballot(db, CarriedWrite.supersede(h, change), n, ["x", "y", "ann"]),
            set(),
        ),
        "line forgets": lines(forgotten=True),
        "line retracts": lines(verification_status="retracted"),
        "line supersedes": lines(superseded_by="ab" * 32),
        "manifest": imported(".mg", lambda h, b: files.container([b], {h: {"sb": address(b)}})),
        "manifest status": imported(
            ".mg", lambda h, _: files.container([], {h: {"vstatus": "retracted"}})
        ),
        "bundle": imported(".mgb", lambda _, b: files.bundle(files.record(2, b))),
        "expiry": (expire, set()),
        "subject": (lambda _, n: db.forget_subject("john", namespace=n), erasing),
        "drop": (lambda _, n: db.drop_namespace(n), erasing),
    }


def stands(db, target, namespace="default"):
    [grain] = db.get_many([target], namespace=namespace)
    return bool(grain and not grain.superseded_by and grain.verification_status == "unverified")


def under(db, scope, mode, namespace):
    """A grain that the policy reaches, and that has none of its own unless the scope is grain."""
    if scope == "grain":
        return db.add("belief", protected(mode), namespace=namespace)
    if scope == "subtree":
        root = db.add("belief", protected(mode, scope=scope), namespace=namespace)
        child = db.add("belief", belief(derived_from=[root]), namespace=namespace)
        return db.add("belief", belief(derived_from=[child]), namespace=namespace)
    first = codec.encode("belief", protected(mode, scope=scope) | {"created_at": 1}, namespace)
    second = codec.encode("belief", belief(created_at=2), namespace)
    history = [Transfer(first), Transfer(second, supersedes=address(first.blob))]
    db.import_transfers(history, namespace=namespace)
    return address(second.blob)


@pytest.mark.parametrize("scope", ["grain", "subtree", "lineage"])
def test_every_mode_against_every_path(stopped, tmp_path, scope):
    for way, (path, yielding) in paths(stopped, tmp_path).items():
        gave_way = set()
        for mode in POLICIES:
            target = under(stopped, scope, mode, name := f"{way}/{mode}")
            with suppress(Denied):
                path(target, name)
            gave_way |= set() if stands(stopped, target, name) else {mode}
        assert (way, gave_way) == (way, FREE | yielding)


def test_a_refusal_names_the_policy_and_the_way_out(stopped):
    root = stopped.add("belief", protected("soft_locked", scope="subtree"))
    child = stopped.add("belief", belief(derived_from=[root]))
    with pytest.raises(Denied, match="give a justification") as refusal:
        stopped.forget(child)
    assert refusal.value.reason == "ERR_INVALIDATION_DENIED"
    assert refusal.value.metadata == {"policy_of": root}


def test_a_justification_serves_once_and_asks_for_review(stopped):
    first = stopped.add("belief", protected("soft_locked"))
    second = stopped.supersede(first, {"object": "tea", "supersession_justification": WHY})
    assert stopped.get(second).fields["requires_human_review"] is True
    with pytest.raises(Denied):
        stopped.supersede(second, {"object": "milk"})
    stopped.forget(second, justification=WHY)
    assert [g.fields["content"] for g in stopped.scan(where={"object": second})] == [WHY]


def test_a_timed_lock_falls_back_at_its_second(stopped):
    terms = {"locked_until": START_S + 5, "fallback_mode": "soft_locked"}
    target = stopped.add("belief", protected("timed", **terms))
    stopped.wait(4.999)
    with pytest.raises(Denied, match="locked until"):
        stopped.forget(target, justification=WHY)
    stopped.wait(0.001)
    with pytest.raises(Denied, match="soft-locked"):
        stopped.forget(target)
    stopped.forget(target, justification=WHY)


def test_derived_grains_and_links_leave_a_grain_as_it_is(stopped):
    target = stopped.add("belief", protected("locked"))
    link = {"hash": target, "relation_type": "replaces"}
    derived = stopped.add("belief", belief(derived_from=[target], related_to=[link]))
    stopped.forget(stopped.supersede(derived, {"object": "tea"}))
    assert stands(stopped, target)


def test_a_subtree_reaches_sixteen_hops_and_takes_no_successor_from_outside(stopped):
    line = [stopped.add("belief", protected("locked", scope="subtree"))]
    for _ in range(17):
        line.append(stopped.add("belief", belief(derived_from=line[-1:])))
    with pytest.raises(Denied):
        stopped.forget(line[16])
    stopped.forget(line[17])
    with pytest.raises(Denied):
        stopped.supersede(stopped.add("belief", belief()), {"derived_from": line[:1]})


def test_a_consensus_that_was_only_added_authorizes_nothing(stopped):
    target = stopped.add("belief", protected("quorum"))
    counts = {"threshold": 2, "agreement_count": 3, "dissent_count": 0}
    forged = stopped.add("consensus", {"participating_observers": VOTERS, **counts})
    with pytest.raises(Denied):
        stopped.acting_as("ann").supersede(target, {"derived_from": [forged]})


def test_a_protected_goal_makes_its_transitions_and_nothing_else(stopped):
    policy = POLICIES["locked"]
    goal = stopped.goals.create(
        "stay safe", fields={"invalidation_policy": policy, "allowed_transitions": ["satisfied"]}
    )
    for laundering in (
        {"goal_state": "failed"},
        {"goal_state": "satisfied", "invalidation_policy": None},
        {"goal_state": "satisfied", "description": "go fast"},
        {"goal_state": "satisfied", "allowed_transitions": ["satisfied", "failed"]},
    ):
        with pytest.raises(Denied):
            stopped.supersede(goal, laundering)
    done = stopped.goals.move(goal, "satisfied")
    assert stopped.get(done).fields["invalidation_policy"] == policy
    with pytest.raises(Denied):
        stopped.forget(done)


def test_an_import_gives_a_protected_grain_no_past_that_would_erase_it(stopped):
    target = stopped.add("belief", protected("locked"))
    consent = stopped.consents.grant("ann", "bot", "store")
    bait = protected("consent_cascade", scope="lineage") | {"processing_basis": consent}
    forged = Transfer(codec.encode("belief", bait | {"created_at": 1}, "default"))
    forged.superseded_by = target
    assert stopped.import_transfers([forged]).protected == 1
    stopped.consents.withdraw(consent)
    assert hashes(stopped.history(target)) == [target]


def test_a_hold_is_lifted_where_it_is_and_on_the_record(stopped):
    first = stopped.add("belief", belief())
    hold = {"mode": "hold", "scope": "lineage", "fallback_mode": "soft_locked"}
    held, admin = stopped.supersede(first, {"invalidation_policy": hold}), stopped.acting_as("root")
    assert {(k.hash, k.by) for k in stopped.forget_subject("john").kept} == {
        (first, held),
        (held, held),
    }
    with pytest.raises(InvalidArgument, match="no identity"):
        stopped.lift_hold(held, "settled")
    with pytest.raises(Conflict, match="lift it there"):
        admin.lift_hold(first, "settled")
    notice = admin.lift_hold(held, "settled")
    assert stopped.get(notice).fields["author_did"] == "root"
    entry = [*stopped.journal.read()][-1]
    assert (entry.actor, entry.changes[-1].kind, entry.changes[-1].detail) == (
        "root",
        "lifted",
        notice,
    )
    with pytest.raises(Conflict, match="no hold"):
        admin.lift_hold(held, "again")
    with pytest.raises(Denied):
        stopped.supersede(notice, {"content": "another reason"})
    after = stopped.supersede(held, {"supersession_justification": WHY})
    assert stopped.get(after).fields["invalidation_policy"]["mode"] == "soft_locked"
    assert stopped.forget_subject("john").count == 3


def test_a_lifted_fallback_hold_does_not_return_in_the_next_version(stopped):
    held = stopped.add("belief", protected("ran_out", fallback_mode="hold"))
    stopped.acting_as("root").lift_hold(held, "settled")
    stopped.forget(stopped.supersede(held, {"object": "tea"}))


def test_retention_stops_removal_for_its_years_but_not_a_new_version(stopped):
    kept = stopped.add("belief", belief(retention_policy={"minimum_retention_years": 1}))
    stopped.supersede(kept, {"subject": "mary", "retention_policy": None})
    stopped.wait(364 * 24 * HOUR_S)
    with pytest.raises(Denied, match="retention"):
        stopped.forget(kept)
    assert stopped.import_transfers([Transfer(hash=kept, forgotten=True)]).protected == 1
    assert [(k.hash, k.reason) for k in stopped.forget_subject("john").kept] == [
        (kept, "retention")
    ]
    stopped.wait(2 * 24 * HOUR_S)
    stopped.forget(kept)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_export_restores_protected_histories_across_batches(stopped, stopped_copy, extension):
    ann = stopped.acting_as("ann")
    soft, delegated, quorum, held = (
        stopped.add("belief", protected(mode, scope="lineage"))
        for mode in ("soft_locked", "delegated", "quorum", "hold")
    )
    consent = stopped.consents.grant("ann", "bot", "store")
    resting = stopped.add("belief", belief(processing_basis=consent))
    stopped.tasks.create("ship")
    claim = ann.tasks.claim(lease=600)
    stopped.add_batch([item("event", content=f"filler {n}") for n in range(260)])
    stopped.supersede(soft, {"supersession_justification": WHY})
    ann.set_verification(ann.supersede(delegated, {"object": "tea"}), "contested")
    by_ballot(stopped, CarriedWrite.supersede(quorum, {"object": "tea"}), "default")
    ann.lift_hold(held, "settled")
    ann.supersede(held, {"object": "tea"})
    ann.tasks.move(claim, "completed")
    stopped.consents.withdraw(consent)

    report = stopped_copy.restore(stopped, extension)
    assert (report.protected, report.conflicts) == (0, 0)
    assert list(stopped_copy.export_transfers()) == list(stopped.export_transfers())
    assert stopped_copy.tasks.claim(agent="bob") is None
    with pytest.raises(NotFound):
        stopped_copy.get(resting)
    assert stopped_copy.restore(stopped, extension).protected == 0


def test_a_long_held_chain_is_walked_once_a_page(stopped, monkeypatch):
    fields = [belief(created_at=n) for n in range(999)] + [protected("hold", scope="lineage")]
    drafts = [codec.encode("belief", {"created_at": 999} | one, "default") for one in fields]
    earlier = [None, *(address(draft.blob) for draft in drafts)]
    stopped.import_transfers(
        [Transfer(d, supersedes=a) for d, a in zip(drafts, earlier, strict=False)]
    )
    walks, chain = [], links.chain
    monkeypatch.setattr(links, "chain", lambda *given: walks.append(1) or chain(*given))
    assert len(stopped.drop_namespace("default").kept) == 1000
    assert len(walks) == 2


def test_a_write_steps_over_equal_policies_and_misses_no_other(stopped, monkeypatch):
    ann, justified = stopped.acting_as("ann"), {"supersession_justification": WHY}
    chain = [stopped.add("belief", protected("delegated", scope="lineage"))]
    for policy in (None, POLICIES["soft_locked"] | {"scope": "lineage"}, None):
        for _ in range(30):
            chain.append(ann.supersede(chain[-1], {"invalidation_policy": policy, **justified}))
    found, find = [], links.find
    monkeypatch.setattr(links, "find", lambda *given: found.append(1) or find(*given))
    chain.append(ann.supersede(chain[-1], justified))
    assert len(found) < 10
    for start_of_a_run in (61, 31, 1):
        ann.forget(chain[start_of_a_run], justification=WHY)
        with pytest.raises(Denied, match="only the identities"):
            stopped.supersede(chain[-1], justified)
        with pytest.raises(Denied, match="soft-locked"):
            ann.supersede(chain[-1], {"object": "tea"})


ODD = [
    *(True, -1, 2**64 - 1, 1e308, "", "ab" * 32, b"\xff", [], [[], {}, None, "ab" * 32], {}),
    {"mode": ["hold"], "scope": {}, "authorized": [{}], "minimum_retention_years": 1e308},
    {"mode": "timed", "locked_until": 1e308, "fallback_mode": [], "threshold": "2"},
]
RULING = (
    *("invalidation_policy", "retention_policy", "processing_basis", "derived_from", "created_at"),
    *("subject", "subject_did", "scope", "purposes", "valid_from", "valid_to", "is_withdrawal"),
    *("prior_consent", "related_to", "allowed_transitions", "task_status", "depends_on"),
)


@pytest.mark.parametrize("kind", ["goal", "consent"])
def test_no_value_in_a_foreign_blob_breaks_a_rule(stopped, caplog, kind):
    known, db = TYPES[kind].fields, stopped.acting_as("ann")
    usual = {"s": "john", "sdid": "john", "gdid": "bot", "scope": ["store"], "desc": "d"}
    odd = itertools.product((known[name].key for name in RULING if name in known), ODD)
    blobs = [foreign_blob(TYPES[kind].code, **usual | {key: value}) for key, value in odd]
    db.import_transfers([Transfer(Draft(blob)) for blob in blobs])
    calls = (
        lambda h: db.set_verification(h, "contested", justification=WHY),
        lambda h: db.supersede(h, {"supersession_justification": WHY}),
        db.consents.withdraw,
        lambda h: db.lift_hold(h, WHY),
    )
    for call, blob in itertools.product(calls, blobs):
        with suppress(Denied, Conflict, InvalidArgument, NotFound):
            call(address(blob))
    db.consents.check("john", "bot", "store", purpose="x")
    assert db.count() == len(list(db.scan()))
    db.set_expiry({"goal": 1})
    stopped.run(2 * HOUR_S)
    db.forget_subject("john", mentions=True)
    db.drop_namespace("default")
    assert db.journal.verify()
    assert not caplog.records


def test_the_system_namespace_is_beyond_erasure(stopped):
    with pytest.raises(Denied, match="read-only"):
        stopped.drop_namespace(grainmesh.SYSTEM_NAMESPACE)
