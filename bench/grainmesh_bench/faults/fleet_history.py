"""What a run records of ballots and tasks. A token ties each grain to the call that made it."""

from typing import Literal

import msgspec

from grainmesh_api.fleet import TaskMove
from grainmesh_bench.faults.calls import Attempt

Kind = Literal["open", "vote", "tally", "create", "claim", "renew", "release", "complete"]

ENDS: dict[Kind, TaskMove] = {"release": "pending", "complete": "completed"}


class Terms(msgspec.Struct, frozen=True):
    voters: tuple[str, ...]
    threshold: int
    carries: bool  # an add, which has the ballot's token


class Standing(msgspec.Struct, frozen=True):
    """A ballot as a reply shows it."""

    state: str
    deadline: int | None
    agreeing: tuple[str, ...] = ()
    dissenting: tuple[str, ...] = ()
    outcome: str | None = None
    written: str | None = None


class Call(Attempt, omit_defaults=True):
    """A tally reads a ballot, and a release gives a task back. A claim's token is its agent."""

    kind: Kind
    token: str
    target: str = ""  # the ballot, the task, or the version that a claim made
    actor: str = ""
    agrees: bool = False
    terms: Terms | None = None
    span_ms: int = 0  # of a lease, or until a deadline
    hash: str = ""  # of the proposal or the task's version that it made
    until_ms: int = 0  # the end of the lease that it got
    standing: Standing | None = None


class _Stored(msgspec.Struct, frozen=True, tag=True):
    hash: str
    time_ms: int  # as logged


class Proposal(_Stored, frozen=True):
    token: str


class Vote(_Stored, frozen=True):
    token: str
    ballot: str
    voter: str
    agrees: bool


class Carried(_Stored, frozen=True):
    token: str


class Consensus(_Stored, frozen=True):
    ballot: str
    tallied: bool
    state: str
    decided_by: str
    voters: tuple[str, ...]
    threshold: int
    counts: tuple[int, int]  # of those who agree, and those who dissent
    agreeing: tuple[str, ...]
    dissenting: tuple[str, ...]
    written: str | None


class Version(_Stored, frozen=True):
    task: str  # the token of the call that created it
    status: str
    token: str  # empty if a lease ran out
    superseded_by: str | None


Stored = Proposal | Vote | Carried | Consensus | Version


class Fleet(msgspec.Struct):
    """One namespace: the calls to it, and how it ended once every deadline and lease was due."""

    calls: list[Call]
    grains: list[Stored]  # in the journal's order
    ballots: dict[str, Standing]
