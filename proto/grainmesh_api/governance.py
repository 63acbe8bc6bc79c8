"""The calls of GovernanceService and their results, as governance.proto describes them.

The writes go into the log as they are, so their names and fields are part of its format.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec

from grainmesh_api.arguments import Address, Name, Reason, Text, between
from grainmesh_api.calls import Page, Read, Write
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.grain import Grain
from grainmesh_api.schema import type_named
from grainmesh_api.values import wrong_kind

Verification = Literal["unverified", "verified", "contested", "retracted"]

SYSTEM_NAMESPACE = "grainmesh:system"
"""Where a cluster records its own quorum outcomes. Clients only read it."""

_HEAD = re.compile(r"(\d{1,12}):([0-9a-f]{64})?", re.ASCII)
_MAX_EXPIRY_S = 100 * 366 * 24 * 60 * 60


def write_head(seq: int, link: bytes) -> str:
    return f"{seq}:{link.hex()}"


def read_head(head: object) -> tuple[int, bytes]:
    parts = _HEAD.fullmatch(head.strip()) if isinstance(head, str) else None
    if not parts or bool(int(parts[1])) != bool(parts[2]):
        raise InvalidArgument("is not a journal's head, which is a number, a colon and a hash")
    return int(parts[1]), bytes.fromhex(parts[2] or "")


def _expiry(given: object) -> dict[str, int]:
    if not isinstance(given, Mapping):
        raise wrong_kind("a map from types to seconds", given)
    seconds: dict[str, int] = {}
    for name, span in given.items():
        if (kind := type_named(name, "").name) == "consent":
            raise InvalidArgument("consents never expire; they are kept as evidence", field=kind)
        try:
            seconds[kind] = between(1, _MAX_EXPIRY_S)(span)
        except InvalidArgument as error:
            raise error.within(kind) from None
    return dict(sorted(seconds.items()))


class Kept(msgspec.Struct):
    hash: str
    reason: Literal["hold", "retention"]
    by: str  # the grain that has the policy


class ErasedPage(msgspec.Struct):
    erased: list[str] = []
    kept: list[Kept] = []
    derived: list[str] = []
    next_page_token: str = ""


class SubjectPage(msgspec.Struct):
    grains: list[Grain] = []
    kept: list[Kept] = []
    derived: list[str] = []
    next_page_token: str = ""


class JournalChange(msgspec.Struct):
    kind: str
    hash: str
    detail: str


class JournalEntry(msgspec.Struct):
    seq: int
    time_ms: int
    actor: str | None  # empty without an identity, and None if the name was erased
    changes: list[JournalChange]
    link: str
    body: bytes


class CheckedPage(msgspec.Struct):
    entries: int
    problems: list[str]
    head: str
    next_page_token: str


class SetVerification(Write[None]):
    hash: Address
    status: Verification
    justification: Reason


class LiftHold(Write[str]):
    hash: Address
    reason: Text


class WithdrawConsent(Write[str]):
    hash: Address
    reason: Reason


class CheckConsent(Read[str | None]):
    subject: Text
    grantee: Text
    scope: Name
    purpose: Text | None


class ForgetSubject(Write[ErasedPage]):
    subject: Text
    mentions: bool
    page_token: str


class ReportSubject(Read[SubjectPage]):
    subject: Text
    mentions: bool
    page_token: str


class DropNamespace(Write[ErasedPage]):
    page_token: str


class SetExpiry(Write[None]):
    seconds: Annotated[dict[str, int], _expiry]


class GetExpiry(Read[dict[str, int]]):
    pass


class ReadJournal(Read[Page[JournalEntry]]):
    after: Annotated[int, between(0, 10**12)]
    page_token: str
    hash: Address | None = None


class GetJournalHead(Read[str]):
    pass


class VerifyJournal(Read[CheckedPage]):
    head: Annotated[str, lambda head: write_head(*read_head(head))] | None
    page_token: str
