"""The calls of FleetService and their results. fleet.proto describes each, under the same names.

The writes go into the log as they are, so their names and fields are part of its format.
"""

from typing import Annotated, Any, Literal, Self

import msgspec

from grainmesh_api import limits
from grainmesh_api.arguments import (
    Address,
    Fields,
    Name,
    Reason,
    Speaker,
    Text,
    Time,
    between,
    described,
)
from grainmesh_api.calls import Page, Read, Write
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.governance import Verification
from grainmesh_api.grain import Grain
from grainmesh_api.schema import type_named
from grainmesh_api.values import Canonicalizer, wrong_kind

ActionStatus = Literal["planned", "executing", "blocked", "confirmed", "failed"]
GoalState = Literal["active", "satisfied", "failed", "suspended"]
TaskMove = Literal["completed", "blocked", "delegated", "cancelled", "pending"]

DEFAULT_LEASE_MS = 60_000
MAX_SPAN_MS = 366 * 24 * 60 * 60 * 1000  # of a lease, or of a ballot's duration

_Span = Annotated[int, between(1, MAX_SPAN_MS)]
_NEEDS = {
    "add": {"type", "fields"},
    "supersede": {"hash", "fields"},
    "forget": {"hash"},
    "set_verification": {"hash", "status"},
}


def check_proposal_size(size_bytes: int, field: str) -> None:
    """The rest of a grain's 1 MiB is for the votes that its Consensus grain lists."""
    if size_bytes > limits.MIB * 3 // 4:
        cause = "a ballot's claim, voters and write have at most 768 KiB together"
        raise limits.exceeded(cause, field)


def _claim(given: object) -> Any:
    claim = Canonicalizer().value(given, depth=3)
    if type(claim) not in (str, dict):
        raise wrong_kind("text or a map", given)
    if not claim:
        raise InvalidArgument("must not be empty", reason="ERR_EMPTY")
    return claim


class CarriedWrite(msgspec.Struct, omit_defaults=True):
    """A write that happens only if its ballot passes."""

    kind: Literal["add", "supersede", "forget", "set_verification"]
    type: Annotated[str, lambda name: type_named(name, "").name] | None = None
    hash: Address | None = None
    fields: Fields = {}
    status: Verification | None = None

    @classmethod
    def add(cls, type: str, fields: dict[str, Any]) -> Self:
        return cls("add", type, fields=fields)

    @classmethod
    def supersede(cls, hash: str, changes: dict[str, Any]) -> Self:
        return cls("supersede", hash=hash, fields=changes)

    @classmethod
    def forget(cls, hash: str) -> Self:
        return cls("forget", hash=hash)

    @classmethod
    def set_verification(cls, hash: str, status: Verification) -> Self:
        return cls("set_verification", hash=hash, status=status)

    def check(self) -> None:
        for name in ("type", "hash", "fields", "status"):
            if bool(getattr(self, name)) != (needed := name in _NEEDS[self.kind]):
                cause = f"{'is needed' if needed else 'has no meaning'} for {self.kind}"
                raise InvalidArgument(cause, field=name)
        try:
            # As deep as a failed ballot's Consensus grain has them: context.claim.write.fields.
            Canonicalizer().value(self.fields, depth=5)
        except InvalidArgument as error:
            raise error.within("fields") from None


class Ballot(msgspec.Struct):
    id: str
    state: Literal["open", "passed", "failed"]
    threshold: int
    voter_count: int
    agreeing: list[str]  # the addresses of the votes
    dissenting: list[str]
    deadline: int | None
    outcome: str | None  # the address of the Consensus grain
    written: str | None  # by the write that it carried
    refusal: str | None  # the reason code, if it passed but that write was refused
    proposal: Grain | None = None  # only reads have it

    @property
    def passed(self) -> bool:
        return self.state == "passed"


class ActionRecord(msgspec.Struct):
    grain: Grain
    because: list[Grain]


class Claim(msgspec.Struct):
    hash: str  # of the version that is in progress
    lease_until: int


class Task(msgspec.Struct):
    grain: Grain
    lease_until: int | None


class OpenBallot(Write[Ballot]):
    claim: Annotated[Any, described(_claim, type=["string", "object"], minLength=1)] | None
    about: Address | None
    voters: list[Name]
    threshold: int | None
    deadline: Time | None
    duration_ms: _Span | None
    write: CarriedWrite | None

    def check(self) -> None:
        if not (self.claim or self.about or self.write):
            raise InvalidArgument("is needed, unless there is a grain or a write", field="claim")
        if not self.voters or len(set(self.voters)) < len(self.voters):
            raise InvalidArgument("must name at least one voter, and each once", field="voters")
        if self.threshold is not None and not 1 <= self.threshold <= len(self.voters):
            cause = f"must be from 1 to the number of voters, {len(self.voters):,}"
            raise InvalidArgument(cause, reason="ERR_RANGE", field="threshold")
        if self.deadline is not None and self.duration_ms is not None:
            raise InvalidArgument("give either a deadline or a duration", field="deadline")
        parts = {"claim": self.claim, "voters": self.voters, "write": self.write}
        sizes = {name: len(msgspec.msgpack.encode(part)) for name, part in parts.items()}
        check_proposal_size(sum(sizes.values()), max(sizes, key=sizes.__getitem__))


class CastVote(Write[Ballot]):
    ballot: Address
    agree: bool
    voter: Speaker
    reason: Reason


class GetBallot(Read[Ballot]):
    ballot: Address
    wait_ms: int


class ListBallots(Read[Page[Ballot]]):
    decided: bool
    page_token: str


class PlanAction(Write[str]):
    tool_name: Text
    resource: Text | None
    because: list[Address]
    fields: Fields


class MoveAction(Write[str]):
    hash: Address
    status: ActionStatus
    because: list[Address]
    fields: Fields


class FindActions(Read[Page[ActionRecord]]):
    resource: Text | None
    statuses: list[ActionStatus]
    tool_name: Text | None
    before: Time | None
    page_size: Annotated[int, between(1, limits.MAX_PAGE_RESULTS)] | None
    page_token: str


class CreateGoal(Write[str]):
    description: Text
    depends_on: list[Address]
    fields: Fields


class MoveGoal(Write[str]):
    hash: Address
    state: GoalState
    reason: Reason
    evidence: list[Address]
    fields: Fields


class CreateTask(Write[str]):
    description: Text
    queue: Name | None
    priority: Annotated[int, between(-(2**63), 2**63 - 1)] | None
    depends_on: list[Address]
    fields: Fields


class ClaimTask(Write[Claim | None]):
    agent: Speaker
    queue: Name | None
    task: Address | None
    lease_ms: _Span | None

    def check(self) -> None:
        if self.queue and self.task:
            raise InvalidArgument("give either a queue or a task", field="queue")


class RenewLease(Write[Claim]):
    task: Address
    agent: Speaker
    lease_ms: _Span | None


class MoveTask(Write[str]):
    task: Address
    status: TaskMove
    agent: Speaker
    delegate_to: Name | None
    reason: Reason
    fields: Fields

    def check(self) -> None:
        if (self.status == "delegated") != bool(self.delegate_to):
            raise InvalidArgument("is needed to delegate, and only then", field="delegate_to")


class GetTask(Read[Task]):
    task: Address
