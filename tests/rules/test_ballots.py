"""Ballots: one vote a voter, one outcome a ballot, and a carried write only if it passes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import grpc
import pytest

import grainmesh
from grainmesh import CarriedWrite, Conflict, Denied, InvalidArgument, NotFound, Unavailable, fleet
from grainmesh_api.v1 import fleet_pb2 as pb
from grainmesh_api.v1.fleet_pb2_grpc import FleetServiceStub
from grainmesh_router.standalone import serve
from tests.support.clocks import START_MS, race, refused, timed
from tests.support.grains import ADDRESS, ONE_OF_EACH, belief, hashes
from tests.support.strategies import exact, nested

A, B, C = VOTERS = ["did:key:a", "did:key:b", "did:key:c"]
QUORUM = {"mode": "quorum", "authorized": VOTERS, "threshold": 2}


def decide(db, ballot, *votes):
    for voter, agree in zip(VOTERS, votes, strict=False):
        ballot = db.ballots.vote(ballot, agree=agree, voter=voter)
    return ballot


def outcomes(db):
    return hashes(db.scan(type="consensus"))


def test_the_deciding_vote_writes_the_consensus_grain(embedded):
    db = embedded
    ballot = db.ballots.open("ship v2", voters=VOTERS)
    assert (ballot.state, ballot.threshold, ballot.voter_count) == ("open", 2, 3)
    db.ballots.vote(ballot, agree=True, voter=C)
    assert db.ballots.vote(ballot, agree=False, voter=A, reason="too soon").outcome is None
    assert outcomes(db) == []
    ballot = db.ballots.vote(ballot, agree=True, voter=B)
    consensus = db.get(ballot.outcome)
    assert (outcomes(db), consensus.tallied, ballot.passed) == ([ballot.outcome], True, True)
    assert {name: consensus.fields[name] for name in ONE_OF_EACH["consensus"]} == {
        "participating_observers": [C, A, B],
        "threshold": 2,
        "agreement_count": 2,
        "dissent_count": 1,
        "agreed_content": "ship v2",
    }
    assert consensus.fields["derived_from"] == [ballot.id, *ballot.agreeing]
    (dissent,) = db.get_many(consensus.fields["dissent_grains"])
    assert (dissent.fields["observer_id"], dissent.fields["context"]) == (A, {"reason": "too soon"})


def test_a_ballot_fails_once_its_threshold_is_out_of_reach(embedded):
    ballot = decide(embedded, embedded.ballots.open("ship", voters=VOTERS, threshold=3), False)
    fields = embedded.get(ballot.outcome).fields
    assert (ballot.state, "agreed_content" in fields) == ("failed", False)
    told = {"ballot": ballot.id, "outcome": "failed", "decided_by": "out_of_reach", "claim": "ship"}
    assert fields["context"] == told


def test_what_is_agreed_is_the_claim_the_write_or_the_grain(embedded):
    db, claim = embedded, {"n": 2**63 - 1, "x": 1.0, "none": None, "raw": b"\0"}
    grain = db.add("belief", belief())
    for terms, agreed in [
        ({"claim": claim}, claim),
        ({"about": grain}, {"hash": grain}),
        ({"write": CarriedWrite.forget(grain)}, {"write": {"hash": grain, "kind": "forget"}}),
    ]:
        ballot = decide(db, db.ballots.open(voters=[A], **terms), True)
        assert exact(db.get(ballot.outcome).fields["agreed_content"]) == exact(agreed)


def test_each_voter_votes_once_as_itself_while_the_ballot_is_open(embedded):
    db = embedded
    ballot = decide(db, db.ballots.open("ship", voters=VOTERS), True)
    with refused(Conflict, "ERR_ALREADY_VOTED", "voter"):
        db.ballots.vote(ballot, agree=False, voter=A)
    with refused(Denied, "ERR_NOT_A_VOTER", "voter"):
        db.ballots.vote(ballot, agree=True, voter="did:key:z")
    with refused(Denied, "ERR_IDENTITY", "voter"):
        db.acting_as(A).ballots.vote(ballot, agree=True, voter=B)
    with refused(InvalidArgument, field="voter"):
        db.ballots.vote(ballot, agree=True)
    with refused(NotFound):
        db.ballots.vote(ballot, agree=True, voter=B, namespace="other")
    outcome = db.acting_as(B).ballots.vote(ballot, agree=True).outcome
    with pytest.raises(Conflict) as late:
        db.ballots.vote(ballot, agree=True, voter=C)
    assert (late.value.reason, late.value.metadata) == ("ERR_BALLOT_CLOSED", {"outcome": outcome})
    assert db.count(type="observation") == 2


def test_racing_voters_reach_one_outcome_and_one_write(embedded):
    db, voters = embedded, [f"v{n}" for n in range(16)]
    ballot = db.ballots.open(voters=voters, threshold=5, write=CarriedWrite.add("belief", belief()))
    cast = race(lambda voter: db.ballots.vote(ballot, agree=True, voter=voter), voters * 2)
    counted = [after for after in cast if not isinstance(after, Conflict)]
    assert sorted(len(after.agreeing) for after in counted) == [1, 2, 3, 4, 5]
    assert [after.outcome for after in counted if after.outcome] == outcomes(db)
    assert (db.count(type="belief"), db.count(type="observation")) == (1, 5)


def test_the_votes_of_one_entry_see_each_other(store):
    ballot = store.db.ballots.open("ship", voters=VOTERS)
    cast = store.together(*(fleet.vote(ballot, agree=True, voter=v) for v in (A, A, B, C)))
    assert [cast[1].reason, cast[3].reason] == ["ERR_ALREADY_VOTED", "ERR_BALLOT_CLOSED"]
    assert [cast[0].outcome, cast[2].outcome] == [None, *outcomes(store.db)]


def test_a_retry_gets_the_first_result(store):
    def again_later(steps):
        call = next(steps)
        call.request_id = store.request_id()
        first = store.node.call(call)
        return lambda: store.node.call(call) == first, first

    opening, ballot = again_later(fleet.open_ballot("ship", voters=VOTERS, duration=60))
    voting, _ = again_later(fleet.vote(ballot, agree=True, voter=A))
    deciding, _ = again_later(fleet.vote(ballot, agree=True, voter=B))
    store.advance(120)
    assert (opening(), voting(), deciding(), store.db.count()) == (True, True, True, 4)


@pytest.mark.parametrize(
    "terms",
    [
        {"duration": 10},
        {"duration": timedelta(seconds=10)},
        {"deadline": START_MS + 10_000},
        {"deadline": datetime.fromtimestamp(START_MS / 1000 + 10, UTC)},
    ],
)
def test_a_deadline_fails_the_ballot_with_the_votes_so_far(store, terms):
    db = store.db
    ballot = decide(db, db.ballots.open("ship", voters=VOTERS, **terms), True)
    store.advance(9.999)
    assert db.ballots.get(ballot).state == "open"
    store.now_ms += 1  # no tick: the late vote itself brings the time
    with refused(Conflict, "ERR_BALLOT_CLOSED"):
        db.ballots.vote(ballot, agree=True, voter=B)
    fields = db.get(db.ballots.get(ballot).outcome).fields
    assert (fields["participating_observers"], fields["context"]["decided_by"]) == ([A], "deadline")
    assert list(db.journal.read())[-1].actor == ""


def test_waiting_ends_with_the_outcome_or_the_timeout(embedded):
    ballot = embedded.ballots.open("ship", voters=VOTERS)
    with refused(Unavailable, "ERR_DEADLINE"):
        embedded.ballots.wait(ballot, timeout=0)
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(embedded.ballots.wait, ballot)
        assert decide(embedded, ballot, True, True).outcome == waiting.result().outcome


def test_ballots_are_listed_newest_first_by_whether_they_are_decided(store):
    opened = store.together(*(fleet.open_ballot(f"b{n}", voters=[A]) for n in range(250)))
    store.together(*(fleet.vote(ballot, agree=True, voter=A) for ballot in opened[::2]))
    for decided, wanted in [(False, opened[1::2]), (True, opened[::2])]:
        listed = store.db.ballots.list(decided=decided)
        assert [ballot.id for ballot in listed] == [ballot.id for ballot in reversed(wanted)]


@pytest.mark.parametrize("agree", [True, False])
def test_a_carried_write_happens_only_if_the_ballot_passes(embedded, agree):
    db = embedded
    old, doomed, doubted = (
        db.add("belief", belief(name, importance=0.5, invalidation_policy=QUORUM)) for name in "xyz"
    )
    writes = [
        CarriedWrite.add("event", {"content": "released", "tags": ["carried"]}),
        CarriedWrite.supersede(old, {"object": "tea", "importance": None}),
        CarriedWrite.forget(doomed),
        CarriedWrite.set_verification(doubted, "retracted"),
    ]

    def happened():
        return [
            db.count(where={"tags": "carried"}) == 1,
            "importance" not in db.history(old)[-1].fields,
            db.get_many([doomed]) == [None],
            db.get(doubted).verification_status == "retracted",
        ]

    ballots = [db.ballots.open(voters=VOTERS, write=write) for write in writes]
    assert happened() == [False] * 4
    assert [bool(decide(db, b, agree, agree).written) for b in ballots] == [agree] * 4
    assert happened() == [agree] * 4


def test_a_carried_write_that_is_refused_at_the_end_is_recorded_as_such(embedded):
    db = embedded
    old = db.add("belief", belief())
    ballot = db.ballots.open(voters=VOTERS, write=CarriedWrite.supersede(old, {"object": "tea"}))
    first = db.supersede(old, {"object": "milk"})
    ballot = decide(db, ballot, True, True)
    assert (ballot.state, ballot.written, ballot.refusal) == ("passed", None, "ERR_CONFLICT")
    assert db.get(ballot.outcome).fields["context"]["refusal"] == "ERR_CONFLICT"
    assert (hashes(db.history(old)), bool(db.journal.verify())) == ([old, first], True)


def test_only_the_authorized_voters_who_agreed_count_for_a_quorum(embedded):
    db = embedded
    old = db.add("belief", belief(invalidation_policy=QUORUM))
    write = CarriedWrite.supersede(old, {"object": "tea"})
    with refused(InvalidArgument, field="threshold"):
        db.ballots.open(voters=VOTERS, threshold=1, write=write)
    with refused(Denied, "ERR_INVALIDATION_DENIED", "write"):
        db.ballots.open(voters=[A, "friend"], write=write)
    ballot = db.ballots.open(voters=[A, B, "friend"], write=write)
    db.ballots.vote(decide(db, ballot, True, False), agree=True, voter="friend")
    assert db.ballots.get(ballot).refusal == "ERR_INVALIDATION_DENIED"
    assert db.get(old).superseded_by is None


def test_a_write_that_could_never_happen_opens_no_ballot(embedded):
    with refused(InvalidArgument, field="write.relation"):
        embedded.ballots.open(voters=VOTERS, write=CarriedWrite.add("belief", {"subject": "x"}))
    with refused(NotFound, field="write"):
        embedded.ballots.open(voters=VOTERS, write=CarriedWrite.forget(ADDRESS))
    with refused(NotFound):
        embedded.ballots.open(voters=VOTERS, about=ADDRESS)
    assert embedded.count() == 0


def test_the_deepest_claim_and_write_that_open_can_also_fail(embedded):
    def claiming(levels):
        return {"claim": nested(levels)}

    def carrying(levels):
        return {"write": CarriedWrite.add("state", {"context": nested(levels)})}

    for terms, deepest in [(claiming, 30), (carrying, 27)]:
        ballot = embedded.ballots.open(voters=[A], **terms(deepest))
        assert decide(embedded, ballot, False).state == "failed"
        with refused(InvalidArgument, "ERR_LIMIT"):
            embedded.ballots.open(voters=[A], **terms(deepest + 1))


def test_no_grain_from_a_client_is_tallied_or_authorizes(embedded, tmp_path):
    db = embedded
    old = db.add("belief", belief(invalidation_policy=QUORUM))
    real = decide(db, db.ballots.open(voters=VOTERS, about=old), True, True)
    copy = {k: v for k, v in db.get(real.outcome).fields.items() if k != "created_at"}
    carried = db.ballots.open(voters=[A], write=CarriedWrite.add("consensus", copy))
    forged = [db.add("consensus", copy), decide(db, carried, True).written]
    assert [grain.tallied for grain in db.get_many(forged)] == [False, False]
    for address in [*forged, real.outcome]:
        with refused(Denied, "ERR_INVALIDATION_DENIED"):
            db.supersede(old, {"object": "tea", "derived_from": [address]})
    assert db.get(db.put_blob(db.get(real.outcome).blob)).tallied

    undecided = db.ballots.open("later", voters=VOTERS)
    with grainmesh.open(tmp_path / "copy", embedder="none") as other:
        other.import_transfers(db.export_transfers())
        assert not other.get(real.outcome).tallied
        with refused(NotFound):
            other.ballots.vote(undecided, agree=True, voter=A)


def test_a_ballots_grains_cannot_be_rewritten_or_imitated(embedded):
    db = embedded
    ballot = decide(db, db.ballots.open("ship", voters=VOTERS), True)
    vote = db.get(ballot.agreeing[0])
    db.add("observation", vote.fields | {"observer_id": B, "subject": B})
    for address in (ballot.id, vote.hash):
        with refused(Denied):
            db.forget(address)
    ballot = db.ballots.vote(ballot, agree=False, voter=B)
    assert (ballot.state, ballot.agreeing) == ("open", [vote.hash])
    outcome = db.ballots.vote(ballot, agree=False, voter=C).outcome
    for address in (ballot.id, vote.hash, outcome):
        with refused(Denied):
            db.supersede(address, {"importance": 0.1})


def test_erasing_whom_a_write_is_about_fails_its_ballot_without_quoting_it(embedded):
    db = embedded
    ballot = db.ballots.open(voters=VOTERS, write=CarriedWrite.add("belief", belief("john")))
    db.forget_subject("john")
    ballot = db.ballots.get(ballot)
    consensus = db.get(ballot.outcome)
    assert (ballot.proposal, consensus.fields["context"]["decided_by"]) == (None, "erased")
    assert b"john" not in consensus.blob


@pytest.mark.parametrize(
    ("terms", "field"),
    [
        ({"claim": None}, "claim"),
        ({"claim": ""}, "claim"),
        ({"claim": 7}, "claim"),
        ({"claim": "x" * 800_000}, "claim"),
        ({"claim": "é" * 600_000}, "claim"),
        ({"claim": "x" * 2**21}, "claim"),
        ({"voters": []}, "voters"),
        ({"voters": A}, "voters"),
        ({"voters": ["é", "e\u0301"]}, "voters"),
        ({"voters": [A, ""]}, "voters[1]"),
        ({"voters": [str(n) for n in range(1001)]}, "voters"),
        ({"threshold": 0}, "threshold"),
        ({"threshold": 4}, "threshold"),
        ({"threshold": True}, "threshold"),
        ({"deadline": START_MS // 1000}, "deadline"),
        ({"deadline": "2031-01-01T00:00"}, "deadline"),
        ({"deadline": START_MS + 5, "duration": 5}, "deadline"),
        ({"duration": 0}, "duration"),
        ({"duration": float("nan")}, "duration"),
        ({"duration": timedelta(days=400)}, "duration"),
        ({"about": "abc"}, "about"),
        ({"write": {"kind": "forget"}}, "write"),
        ({"write": CarriedWrite.add("fact", belief())}, "write.type"),
        ({"write": CarriedWrite.supersede(ADDRESS, {})}, "write.fields"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_terms_are_named(shared, terms, field):
    with refused(InvalidArgument, field=field):
        shared.ballots.open(**{"claim": "ship", "voters": VOTERS} | terms)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with timed(tmp_path_factory.mktemp("ballots")) as opened:
        yield opened.db


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("served"), port=0, embedder="none") as served:
        yield served


def test_a_thousand_voters_vote_at_once(address):
    voters = [f"did:key:{n}" for n in range(1000)]

    async def hold():
        async with grainmesh.aio.connect(address) as db:
            ballot = await db.ballots.open("ship", voters=voters, threshold=1000)
            votes = (db.ballots.vote(ballot, agree=True, voter=voter) for voter in voters)
            return await asyncio.gather(*votes), await db.get(
                (await db.ballots.wait(ballot)).outcome
            )

    cast, consensus = asyncio.run(hold())
    assert sorted(len(ballot.agreeing) for ballot in cast) == list(range(1, 1001))
    assert sorted(consensus.fields["participating_observers"]) == sorted(voters)


def test_the_largest_claims_are_decided_and_listed_through_plain_stubs(address):
    with grainmesh.connect(address) as db, grpc.insecure_channel(address) as channel:
        claim, stub = {"numbers": [1] * 780_000}, FleetServiceStub(channel)
        opened = [db.ballots.open(c, voters=[A], namespace="big") for c in (claim, "x" * 780_000)]
        listed, token = [], ""
        for _ in opened:
            page = stub.ListBallots(pb.ListBallotsRequest(namespace="big", page_token=token))
            listed, token = [*page.ballots, *listed], page.next_page_token
        assert ([ballot.id for ballot in listed], token) == ([ballot.id for ballot in opened], "")
        assert db.ballots.vote(opened[1], agree=False, voter=A, namespace="big").outcome


def test_a_ballot_through_plain_stubs(address):
    with grpc.insecure_channel(address) as channel:
        stub = FleetServiceStub(channel)
        write = {"kind": "add", "type": "event", "fields": {"content": {"string_value": "go"}}}
        opening = pb.OpenBallotRequest(claim={"string_value": "ship"}, voters=[A], write=write)
        ballot = stub.OpenBallot(opening).ballot.id
        with pytest.raises(grpc.RpcError, match="agree: ") as unsaid:
            stub.CastVote(pb.CastVoteRequest(ballot=ballot, voter=A))
        assert unsaid.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert stub.CastVote(pb.CastVoteRequest(ballot=ballot, actor=A, agree=True)).ballot.written
        found = stub.GetBallot(pb.GetBallotRequest(ballot=ballot)).ballot
        assert (found.state, found.proposal.grain.event.content) == ("passed", "ship")
