"""What a run records. Times are epoch milliseconds, counted on a clock that never jumps."""

import time
from typing import Literal

import msgspec

from grainmesh_api.calls import ChangeKind
from grainmesh_bench.faults.calls import Attempt
from grainmesh_bench.faults.fleet_history import Fleet

Kind = Literal["add", "supersede", "forget", "repeat", "get", "scan", "recall", "count"]

WRITES: tuple[Kind, ...] = ("add", "supersede", "forget")

_EPOCH_S = time.time() - time.monotonic()


def now_ms() -> float:
    return (time.monotonic() + _EPOCH_S) * 1000


class Content(msgspec.Struct, frozen=True, array_like=True):
    """What a grain says. Only twins share a token."""

    token: str
    group: str  # a scan or a keyword recall asks for one group
    digest: str  # of the fields that the client gave, with their types
    created_at: int | None  # None in a write that leaves it to the store


class Sighting(msgspec.Struct, frozen=True, array_like=True):
    """A grain that a read returned."""

    hash: str
    intact: bool  # its bytes have that hash
    superseded_by: str | None


class Operation(Attempt, omit_defaults=True):
    """An add may be a batch. A repeat stores the blob at `target` again, which changes nothing."""

    kind: Kind
    namespace: str
    target: str = ""  # the address acted on, or the group asked for
    contents: tuple[Content, ...] = ()
    vector: str = ""  # the digest of the first grain's
    hashes: tuple[str, ...] = ()  # those written, or the winner that a conflict names
    seen: tuple[Sighting, ...] = ()
    count: int = 0


class Change(msgspec.Struct, frozen=True, array_like=True):
    kind: ChangeKind
    hash: str
    successor: str | None
    time_ms: int
    cursor: str


class Held(msgspec.Struct, frozen=True, array_like=True):
    """A grain that the store has at the end."""

    content: Content
    namespace: str  # as its blob names it
    intact: bool
    superseded_by: str | None
    vector: str


class Record(msgspec.Struct):
    """One namespace: the calls to it, what its watchers got, and how it ended."""

    operations: list[Operation]
    streams: dict[str, list[Change]]  # by watcher
    journal: list[Change]
    held: dict[str, Held]  # by address


class Replica(msgspec.Struct):
    """What a replica found when it checked itself at the end."""

    cell: int
    name: str
    applied_index: int
    digest: str
    problems: list[str]


class History(msgspec.Struct):
    namespaces: dict[str, Record]
    replicas: list[Replica]
    ended_ms: float
    fleets: dict[str, Fleet] = {}  # the namespaces of ballots and tasks


class Violation(msgspec.Struct):
    rule: str
    where: str
    evidence: str


class Violated(Exception):
    """A violation after which no more faults can be dealt."""

    def __init__(self, rule: str, where: object, evidence: str) -> None:
        super().__init__(f"{rule} in {where}: {evidence}")
        self.violation = Violation(rule, str(where), evidence)
