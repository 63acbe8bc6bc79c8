"""A client that votes on ballots and works on tasks in one namespace, and records each call."""

import itertools
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from grainmesh import Client
from grainmesh_api.fleet import Ballot, CarriedWrite, Claim
from grainmesh_bench.faults.fleet_history import ENDS, Call, Kind, Terms
from grainmesh_bench.faults.load.fleet_ending import CARRIED_TYPE, standing_of
from grainmesh_bench.faults.load.routes import Routes

_VOTERS = tuple(f"did:key:voter{number}" for number in range(5))
# From one beat to a few, so that deadlines and leases run out just as calls arrive.
_SPANS_MS = (500, 1000, 1500, 2000)


@dataclass
class Hall:
    """What the agents of a namespace share, so that they race for the same ballots and tasks."""

    namespace: str
    calls: list[Call] = field(default_factory=list)
    ballots: deque[Call] = field(default_factory=lambda: deque(maxlen=2))
    tasks: deque[str] = field(default_factory=lambda: deque(maxlen=2))


class Agent:
    def __init__(self, name: str, seed: int, hall: Hall, routes: Routes) -> None:
        self._random = random.Random(f"{seed} {name}")
        self._tokens = (f"{name}n{number}" for number in itertools.count())
        self._hall = hall
        self._routes = routes
        self._in: dict[str, Any] = {"namespace": hall.namespace}
        self._held: Call | None = None
        self._former: Call | None = None

    def step(self) -> None:
        hall = self._hall
        mix: dict[Callable[[], object], float] = {self._open: 1.5, self._create: 1}
        if hall.ballots:
            mix |= {self._vote: 8, self._tally: 1}
        if held := self._held:
            mix |= {partial(self._renew, held): 3, partial(self._end, "complete", held): 2}
            mix |= {partial(self._end, "release", held): 1, self._abandon: 1}
        elif hall.tasks:
            mix[self._claim] = 6
        if former := self._former:  # as an agent would that has slept through its lease
            mix |= {partial(self._renew, former): 0.3, partial(self._end, "complete", former): 0.5}
        self._random.choices(list(mix), list(mix.values()))[0]()

    def _call(self, kind: Kind, target: str = "", **given: Any) -> Call:
        return Call(kind, next(self._tokens), target, **given)

    def _perform(self, call: Call, send: Callable[[Client], Any]) -> None:
        match self._routes.attempt(call, self._random, send):
            case Ballot() as ballot:
                call.hash, call.standing = ballot.id, standing_of(ballot)
            case Claim() as claim:
                call.hash, call.until_ms = claim.hash, claim.lease_until
            case str(address):
                call.hash = address
        self._hall.calls.append(call)

    def _open(self) -> None:
        rng = self._random
        voters = _VOTERS[: rng.randint(2, len(_VOTERS))]
        terms = Terms(voters, rng.randint(1, len(voters)), carries=rng.random() < 0.5)
        call = self._call("open", terms=terms, span_ms=rng.choice((0, rng.choice(_SPANS_MS))))
        write = CarriedWrite.add(CARRIED_TYPE, {"context": {"token": call.token}})
        self._perform(
            call,
            lambda db: db.ballots.open(
                call.token,
                voters=voters,
                threshold=terms.threshold,
                write=write if terms.carries else None,
                duration=call.span_ms / 1000 or None,
                **self._in,
            ),
        )
        if call.hash:
            self._hall.ballots.append(call)

    def _vote(self) -> None:
        rng = self._random
        opened = rng.choice(self._hall.ballots)
        assert opened.terms
        voter = rng.choice(opened.terms.voters)
        call = self._call("vote", opened.hash, actor=voter, agrees=rng.random() < 0.65)
        self._perform(
            call,
            lambda db: db.ballots.vote(
                call.target, agree=call.agrees, voter=voter, reason=call.token, **self._in
            ),
        )

    def _tally(self) -> None:
        call = self._call("tally", self._random.choice(self._hall.ballots).hash)
        self._perform(call, lambda db: db.ballots.get(call.target, **self._in))

    def _create(self) -> None:
        call = self._call("create")
        self._perform(call, lambda db: db.tasks.create(call.token, **self._in))
        if call.hash:
            self._hall.tasks.append(call.hash)

    def _claim(self) -> None:
        task = self._random.choice(("", self._random.choice(self._hall.tasks)))
        call = self._call("claim", task, span_ms=self._random.choice(_SPANS_MS))
        self._perform(
            call,
            lambda db: db.tasks.claim(
                task or None, agent=call.token, lease=call.span_ms / 1000, **self._in
            ),
        )
        if call.hash:
            self._held = call

    def _renew(self, claim: Call) -> None:
        call = self._call("renew", claim.hash, actor=claim.token, span_ms=claim.span_ms)
        self._perform(
            call,
            lambda db: db.tasks.renew(
                call.target, agent=call.actor, lease=call.span_ms / 1000, **self._in
            ),
        )
        if call.outcome == "failed" and claim is self._held:
            self._abandon()

    def _end(self, kind: Kind, claim: Call) -> None:
        call = self._call(kind, claim.hash, actor=claim.token)
        self._perform(
            call,
            lambda db: db.tasks.move(
                call.target, ENDS[kind], agent=call.actor, reason=call.token, **self._in
            ),
        )
        if claim is self._held:
            self._abandon()

    def _abandon(self) -> None:
        self._held, self._former = None, self._held
