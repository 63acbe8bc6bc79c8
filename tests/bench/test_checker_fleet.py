"""The checker passes right ballots and tasks, and names each kind of wrong planted in them."""

import pytest
from msgspec.structs import replace

from grainmesh_bench.faults.checker import check
from grainmesh_bench.faults.checker.authors import CLOSED, VOTED
from grainmesh_bench.faults.fleet_history import (
    Call,
    Carried,
    Consensus,
    Fleet,
    Proposal,
    Standing,
    Terms,
    Version,
    Vote,
)
from grainmesh_bench.faults.history import History

VOTERS = ("ann", "bob", "cy")
LEASE_MS = 100


class Story:
    """A right history. Calls go by their tokens, and grains by the same in capitals."""

    def __init__(self):
        self.calls, self.grains, self.ballots, self.now_ms = {}, {}, {}, 0
        self._a_ballot_that_passes()
        self._a_ballot_that_runs_out()
        self._a_task_with_three_holders_in_turn()

    def _a_ballot_that_passes(self):
        self.open("p")
        self.vote("yes", "P", "ann", True)
        self.refused("vote", "again", "P", VOTED, actor="ann")
        self.vote("no", "P", "bob", False, outcome="unknown")
        self.call("tally", "look", "P", standing=self.ballots["P"])
        self.vote("last", "P", "cy", True)
        self.store(Carried, "WRITTEN", "p")
        votes = (2, 1), ("YES", "LAST"), ("NO",)
        self.store(Consensus, "C", "P", True, "passed", "threshold", VOTERS, 2, *votes, "WRITTEN")
        self.stand("P", state="passed", outcome="C", written="WRITTEN")
        self.calls["last"].standing = self.ballots["P"]
        self.refused("vote", "closed", "P", CLOSED, actor="bob")

    def _a_ballot_that_runs_out(self):
        self.open("q", span_ms=50)
        self.vote("only", "Q", "ann", True)
        self.now_ms += 40
        votes = (1, 0), ("ONLY",), ()
        self.store(Consensus, "D", "Q", True, "failed", "deadline", ("ann",), 2, *votes, None)
        self.stand("Q", state="failed", outcome="D")

    def _a_task_with_three_holders_in_turn(self):
        self.call("create", "t", hash="T")
        self.head = None
        self.version("T", "pending", "t")
        self.claim("one")
        self.refused("claim", "loser", "T", "ERR_TAKEN")
        self.renew("more", "ONE")
        self.now_ms += LEASE_MS
        self.version("FREE", "pending", "")
        self.claim("two")
        self.refused("complete", "slept", "ONE", "ERR_LEASE_LOST")
        self.end("release", "back", "TWO", "pending")
        self.claim("three")
        self.end("complete", "done", "THREE", "completed")

    def call(self, kind, token, target="", **rest):
        self.now_ms += 10
        times = {"invoked_ms": self.now_ms - 5, "completed_ms": self.now_ms}
        self.calls[token] = Call(kind, token, target, **times, **rest)
        return self.calls[token]

    def refused(self, kind, token, target, reason, **rest):
        self.call(kind, token, target, outcome="failed", reason=reason, **rest)

    def store(self, kind, address, *rest):
        self.grains[address] = kind(address, self.now_ms, *rest)

    def change(self, address, **changes):
        self.grains[address] = replace(self.grains[address], **changes)

    def stand(self, ballot, **changes):
        self.ballots[ballot] = replace(self.ballots[ballot], **changes)

    def open(self, token, span_ms=0):
        call = self.call("open", token, terms=Terms(VOTERS, 2, True), span_ms=span_ms)
        deadline = self.now_ms + span_ms if span_ms else None
        call.hash, call.standing = token.upper(), Standing("open", deadline)
        self.ballots[call.hash] = call.standing
        self.store(Proposal, call.hash, token)

    def vote(self, token, ballot, voter, agrees, outcome="ok"):
        call = self.call("vote", token, ballot, actor=voter, agrees=agrees, outcome=outcome)
        self.store(Vote, token.upper(), token, ballot, voter, agrees)
        side = "agreeing" if agrees else "dissenting"
        self.stand(ballot, **{side: (*getattr(self.ballots[ballot], side), token.upper())})
        if outcome == "ok":
            call.hash, call.standing = ballot, self.ballots[ballot]

    def version(self, address, status, token):
        if self.head:
            self.change(self.head, superseded_by=address)
        self.store(Version, address, "t", status, token, None)
        self.head = address

    def claim(self, token):
        call = self.call("claim", token, span_ms=LEASE_MS, hash=token.upper())
        call.until_ms = self.now_ms + LEASE_MS
        self.version(call.hash, "in_progress", token)

    def renew(self, token, claim):
        call = self.call("renew", token, claim, span_ms=LEASE_MS, hash=claim)
        call.until_ms = self.now_ms + LEASE_MS

    def end(self, kind, token, claim, status):
        self.call(kind, token, claim, hash=token.upper())
        self.version(token.upper(), status, token)

    def rules(self):
        fleet = Fleet(list(self.calls.values()), list(self.grains.values()), self.ballots)
        return {found.rule for found in check(History({}, [], self.now_ms, {"ns": fleet}))}


@pytest.fixture
def story():
    return Story()


def test_a_right_history_passes(story):
    assert story.rules() == set()


@pytest.mark.parametrize("outcome", ["C", "D"])
def test_two_outcomes_or_none(story, outcome):
    story.grains["AGAIN"] = replace(story.grains[outcome], hash="AGAIN")
    assert story.rules() == {"two outcomes"}
    del story.grains["AGAIN"], story.grains[outcome]
    assert story.rules() == {"no outcome"}


@pytest.mark.parametrize(
    "wrong",
    [
        {"tallied": False},
        {"state": "failed"},
        {"decided_by": "deadline"},
        {"voters": ("ann", "cy")},
        {"threshold": 1},
        {"counts": (3, 0)},
        {"agreeing": ("YES",)},
        {"dissenting": ()},
        {"written": None},
        {"time_ms": 1000},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_an_outcome_that_is_not_that_of_the_votes(story, wrong):
    story.change("C", **wrong)
    assert story.rules() == {"wrong outcome"}


def test_an_outcome_before_the_deadline(story):
    story.change("D", time_ms=story.ballots["Q"].deadline - 1)
    assert story.rules() == {"wrong outcome"}


def test_an_outcome_of_an_undecided_ballot(story):
    story.open("r")
    assert story.rules() == set()
    story.store(Consensus, "E", "R", True, "failed", "deadline", (), 2, (0, 0), (), (), None)
    assert story.rules() == {"wrong outcome"}


def test_a_voter_counted_twice(story):
    story.open("r")
    story.vote("first", "R", "ann", False)
    story.vote("second", "R", "ann", True)
    assert story.rules() == {"voted twice"}


def test_a_vote_at_the_deadline(story):
    story.change("ONLY", time_ms=story.ballots["Q"].deadline)
    assert story.rules() == {"late vote"}


def test_a_vote_after_the_decision(story):
    story.grains["NO"] = story.grains.pop("NO")
    assert "late vote" in story.rules()


def test_a_vote_stored_for_the_other_side(story):
    story.calls["yes"].agrees = False
    assert story.rules() == {"wrong reply"}


def test_a_carried_write_that_is_missing(story):
    del story.grains["WRITTEN"]
    assert story.rules() == {"wrong carried write"}


@pytest.mark.parametrize("ballot", ["p", "q"], ids=["twice", "of a failed ballot"])
def test_a_carried_write_too_many(story, ballot):
    story.store(Carried, "EXTRA", ballot)
    assert story.rules() == {"wrong carried write"}


def test_a_carried_write_of_no_ballot(story):
    story.store(Carried, "EXTRA", "stranger")
    assert story.rules() == {"phantom write"}


@pytest.mark.parametrize("call", ["p", "yes", "look", "last"])
def test_a_reply_that_names_another_outcome(story, call):
    story.calls[call].standing = replace(story.calls[call].standing, outcome="OTHER")
    assert story.rules() == {"wrong reply"}


def test_a_stale_tally(story):
    story.calls["look"].standing = story.calls["p"].standing
    assert story.rules() == {"stale read"}


def test_a_refusal_as_closed_while_it_was_open(story):
    story.calls["again"].reason = CLOSED
    assert story.rules() == {"stale read"}


def test_a_refusal_as_voted_of_one_who_had_not(story):
    story.calls["again"].actor = "cy"
    assert story.rules() == {"wrong reply"}


def test_a_ballot_that_is_listed_as_open_after_its_outcome(story):
    story.stand("Q", state="open", outcome=None)
    assert story.rules() == {"wrong final state"}


@pytest.mark.parametrize("grain", ["Q", "ONLY", "T", "TWO", "DONE"])
def test_an_acknowledged_write_that_is_gone(story, grain):
    del story.grains[grain]
    assert "lost write" in story.rules()


def test_a_claim_that_was_applied_twice(story):
    story.change("THREE", token="two")
    assert "doubled write" in story.rules()


@pytest.mark.parametrize("reply", [{"outcome": "failed", "reason": "ERR_TAKEN"}, {}])
def test_a_claim_that_was_refused_or_found_nothing_yet_holds_the_task(story, reply):
    story.calls["two"] = replace(story.calls["two"], hash="", **reply)
    assert story.rules() == {"refused write"}


def test_a_claim_of_unknown_fate_may_hold_the_task(story):
    story.calls["two"] = replace(story.calls["two"], hash="", until_ms=0, outcome="unknown")
    assert story.rules() == set()


def test_a_claim_that_nobody_made(story):
    del story.calls["two"]
    assert story.rules() == {"phantom write"}


def test_a_refusal_without_a_cause(story):
    story.calls["loser"].reason = "ERR_NOT_FOUND"
    assert story.rules() == {"wrong reply"}


def test_a_claim_of_a_task_that_is_held(story):
    del story.grains["FREE"]
    story.change("ONE", superseded_by="TWO")
    assert story.rules() == {"two holders"}


def test_two_claims_that_got_one_version(story):
    story.call("claim", "twin", hash="TWO")
    assert "two holders" in story.rules()


def test_a_task_that_went_back_before_its_renewed_lease_ended(story):
    story.change("FREE", time_ms=story.calls["more"].until_ms - 1)
    assert story.rules() == {"two holders"}


def test_a_renewal_for_a_former_holder(story):
    story.renew("late", "TWO")
    assert story.rules() == {"two holders"}


def test_a_completion_by_a_former_holder(story):
    story.calls["done"].target = "ONE"
    assert story.rules() == {"two holders"}


def test_a_completion_after_the_lease_unless_it_may_have_been_renewed(story):
    story.change("DONE", time_ms=story.calls["three"].until_ms)
    assert story.rules() == {"outlived lease"}
    story.call("renew", "maybe", "THREE", outcome="unknown")
    assert story.rules() == set()


def test_a_renewal_after_the_lease(story):
    story.calls["more"].until_ms = story.calls["one"].until_ms + LEASE_MS
    story.change("FREE", time_ms=story.calls["more"].until_ms)
    assert story.rules() == {"outlived lease"}


def test_two_completions(story):
    story.claim("four")
    story.end("complete", "twice", "FOUR", "completed")
    assert story.rules() == {"two completions", "illegal move"}


def test_a_lease_that_never_ends(story):
    del story.grains["DONE"], story.calls["done"]
    story.change("THREE", superseded_by=None)
    assert story.rules() == {"endless lease"}


def test_a_task_with_two_current_versions(story):
    story.change("FREE", superseded_by=None)
    assert story.rules() == {"two winners"}


@pytest.mark.parametrize("wrong", [{"target": "ANOTHER"}, {"until_ms": 1}])
def test_a_claim_that_is_told_of_another_task_or_lease(story, wrong):
    story.calls["two"] = replace(story.calls["two"], **wrong)
    assert story.rules() == {"wrong reply"}


def test_a_wrong_logged_time(story):
    story.change("T", time_ms=30_000)
    assert story.rules() == {"time jumped"}
