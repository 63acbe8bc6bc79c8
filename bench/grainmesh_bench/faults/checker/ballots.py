"""Counts each ballot's votes again, and holds its outcome and every reply against that."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations

from msgspec.structs import replace

from grainmesh_bench.faults.checker.authors import CLOSED, VOTED
from grainmesh_bench.faults.fleet_history import (
    Call,
    Carried,
    Consensus,
    Fleet,
    Proposal,
    Standing,
    Stored,
    Vote,
)

Problems = Iterator[tuple[str, str]]


def check(fleet: Fleet) -> Problems:
    opened = {call.token: call for call in fleet.calls if call.kind == "open"}
    proposals = [g for g in fleet.grains if isinstance(g, Proposal) and g.token in opened]
    ids = {proposal.token: proposal.hash for proposal in proposals}
    grains: dict[str, list[Stored]] = defaultdict(list)
    for grain in fleet.grains:
        if isinstance(grain, Vote | Consensus):
            grains[grain.ballot].append(grain)
        elif isinstance(grain, Carried):
            grains[ids.get(grain.token, "")].append(grain)
    calls: dict[str, list[Call]] = defaultdict(list)
    for call in fleet.calls:
        if call.kind in ("open", "vote", "tally"):
            calls[call.target or call.hash].append(call)
    for proposal in proposals:
        recount = Recount(proposal, opened[proposal.token], grains.pop(proposal.hash, []))
        # Replies cannot be judged by a count that is itself wrong.
        yield from list(recount.problems()) or recount.check_replies(
            calls[proposal.hash], fleet.ballots.get(proposal.hash)
        )
    for strays in grains.values():
        yield "phantom write", f"no ballot accounts for {strays}"


class Recount:
    def __init__(self, proposal: Proposal, opened: Call, grains: list[Stored]) -> None:
        assert opened.terms
        self._id, self._terms = proposal.hash, opened.terms
        self._deadline = proposal.time_ms + opened.span_ms if opened.span_ms else None
        self._votes = [grain for grain in grains if isinstance(grain, Vote)]
        self._outcomes = [grain for grain in grains if isinstance(grain, Consensus)]
        self._carried = [grain for grain in grains if isinstance(grain, Carried)]
        # One after each number of votes, and one more if the deadline decided.
        self._standings = [self._after(count) for count in range(len(self._votes) + 1)]
        if self._deadline and self._standings[-1].state == "open":
            self._standings.append(replace(self._standings[-1], state="failed"))

    def _after(self, count: int) -> Standing:
        agreeing = tuple(vote.hash for vote in self._votes[:count] if vote.agrees)
        dissenting = tuple(vote.hash for vote in self._votes[:count] if not vote.agrees)
        out_of_reach = len(self._terms.voters) - len(dissenting) < self._terms.threshold
        passed = len(agreeing) >= self._terms.threshold
        state = "passed" if passed else "failed" if out_of_reach else "open"
        return Standing(state, self._deadline, agreeing, dissenting)

    def problems(self) -> Problems:
        last, told = self._standings[-1], f"ballot {self._id} on {self._terms}"
        voters = [vote.voter for vote in self._votes]
        if len(set(voters)) < len(voters):
            yield "voted twice", f"{told} has {self._votes}"
        for vote, before in zip(self._votes, self._standings, strict=False):
            if before.state != "open" or (self._deadline and vote.time_ms >= self._deadline):
                yield "late vote", f"{told} took {vote} when it was {before}"
        if len(self._carried) != (self._terms.carries and last.state == "passed"):
            yield "wrong carried write", f"{told} is {last}, and wrote {self._carried}"
        elif len(self._outcomes) > 1:
            yield "two outcomes", f"{told} has {self._outcomes}"
        elif not self._outcomes and last.state != "open":
            yield "no outcome", f"{told} is {last}"
        elif self._outcomes and not self._is_right(self._outcomes[0]):
            yield "wrong outcome", f"{told} is {last} after {self._votes}, not {self._outcomes}"

    def _is_right(self, outcome: Consensus) -> bool:
        last = self._standings[-1]
        if last.state == "open":
            return False
        if self._deadline and len(self._standings) > len(self._votes) + 1:
            why, time_ms = "deadline", max(self._deadline, outcome.time_ms)
        else:
            why = "threshold" if last.state == "passed" else "out_of_reach"
            time_ms = self._votes[-1].time_ms
        return all(write.time_ms == time_ms for write in self._carried) and outcome == Consensus(
            outcome.hash,
            time_ms,
            self._id,
            True,
            last.state,
            why,
            tuple(vote.voter for vote in self._votes),
            self._terms.threshold,
            (len(last.agreeing), len(last.dissenting)),
            last.agreeing,
            last.dissenting,
            next((write.hash for write in self._carried), None),
        )

    def check_replies(self, calls: list[Call], listed: Standing | None) -> Problems:
        standings = list(self._standings)
        for outcome in self._outcomes:
            standings[-1] = replace(standings[-1], outcome=outcome.hash, written=outcome.written)
        if listed != standings[-1]:
            yield "wrong final state", f"ballot {self._id} is {listed}, and not {standings[-1]}"
        placed = []
        for call in (call for call in calls if call.outcome != "unknown"):
            if places := [n for n, s in enumerate(standings) if self._fits(call, n, s)]:
                placed.append((call, places))
            else:
                yield "wrong reply", f"{call} fits none of {standings}"
        for (early, reached), (late, places) in permutations(placed, 2):
            found = places[-1] - (late.kind == "vote" and late.outcome == "ok")
            if early.completed_ms < late.invoked_ms and found < reached[0]:
                yield "stale read", f"{late} began after {early}"

    def _fits(self, call: Call, count: int, standing: Standing) -> bool:
        """Whether the call could have left the ballot like this."""
        cast = self._votes[:count]
        if call.reason == CLOSED:
            return standing.state != "open"
        if call.reason == VOTED:
            return standing.state == "open" and any(vote.voter == call.actor for vote in cast)
        if call.kind == "vote" and (count != len(cast) or not cast or cast[-1].token != call.token):
            return False
        return call.standing == standing and not (call.kind == "open" and count)
