"""The SDK's methods for protection, consent, erasure and audit, in the form of operations.py."""

import math
from collections.abc import Collection, Mapping, Set
from typing import Any

import msgspec

from grainmesh import operations
from grainmesh.arguments import Fields, Named, Span, call_of, map_of, seconds_of
from grainmesh.operations import Steps, When, every_page
from grainmesh_api import governance
from grainmesh_api.calls import Call, Page
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.governance import CheckedPage, JournalEntry, Kept, Verification
from grainmesh_api.grain import Grain
from grainmesh_api.values import DEFAULT_NAMESPACE, wrong_kind


class Permission(msgspec.Struct):
    """True if a consent allows what was asked."""

    consent: str | None

    def __bool__(self) -> bool:
        return self.consent is not None


class Erasure(msgspec.Struct):
    """What an erasure did, by address."""

    erased: list[str] = []
    kept: list[Kept] = []  # by a hold or a retention policy
    derived: list[str] = []  # other grains that came from these or link to them; they are intact
    namespaces: dict[str, str] = {}  # of each of those addresses

    @property
    def count(self) -> int:
        return len(self.erased)


class SubjectReport(msgspec.Struct):
    """What the store holds on a subject, and what an erasure would leave."""

    grains: list[Grain] = []
    kept: list[Kept] = []
    derived: list[str] = []
    namespaces: dict[str, str] = {}

    @property
    def count(self) -> int:
        return len(self.grains)


class Audit(msgspec.Struct):
    """The result of checking a journal. True if nothing is wrong."""

    entries: int
    problems: list[str]
    head: str  # save this elsewhere, for the next check

    def __bool__(self) -> bool:
        return not self.problems


def set_verification(
    hash: Named,
    status: Verification,
    *,
    justification: str = "",
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[None]:
    """Marks a grain as verified, contested, retracted or unverified, if its policy allows."""
    yield call_of(governance.SetVerification, namespace, hash, status, justification)


def lift_hold(hash: Named, reason: str, *, namespace: str = DEFAULT_NAMESPACE) -> Steps[str]:
    """Lifts a grain's hold and retention policy, and returns the address of the record of that.

    The client must have an identity.
    """
    notice: str = yield call_of(governance.LiftHold, namespace, hash, reason)
    return notice


def grant_consent(
    subject: str,
    grantee: str,
    scope: str | Collection[str],
    *,
    purposes: str | Collection[str] | None = None,
    valid_from: When | None = None,
    valid_to: When | None = None,
    fields: Fields = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Adds a Consent grain. Grains rest on it by having its address as `processing_basis`."""
    if purposes is not None and not purposes:
        raise InvalidArgument("is empty; leave it out to allow every purpose", field="purposes")
    fields = map_of(fields)
    given = {"purposes": _texts(purposes), "valid_from": valid_from, "valid_to": valid_to}
    own = {"subject_did": subject, "grantee_did": grantee, "scope": _texts(scope)}
    own |= {name: value for name, value in given.items() if value is not None}
    if twice := own.keys() & fields.keys():
        raise InvalidArgument("is set by the call itself", field=min(twice))
    return (yield from operations.add("consent", {**fields, **own}, namespace=namespace))


def _texts(given: Any) -> Any:
    if isinstance(given, Set):
        return sorted(given, key=str)
    if isinstance(given, str):
        return [given] if given else []
    return given


def withdraw_consent(
    consent: Named, *, reason: str = "", namespace: str = DEFAULT_NAMESPACE
) -> Steps[str]:
    """Withdraws a consent for good, and returns the withdrawal's address."""
    withdrawal: str = yield call_of(governance.WithdrawConsent, namespace, consent, reason)
    return withdrawal


def check_consent(
    subject: str,
    grantee: str,
    scope: str,
    *,
    purpose: str | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[Permission]:
    """Whether the subject lets the grantee do that, for that purpose, now."""
    terms = (subject, grantee, scope, purpose)
    return Permission((yield call_of(governance.CheckConsent, namespace, *terms)))


def _each_namespace(kind: Any, namespace: str, everywhere: bool, *terms: Any) -> Steps[Any]:
    """Each page with its namespace."""
    calls = [call_of(kind, namespace, *terms)]
    if type(everywhere) is not bool:
        raise wrong_kind("true or false", everywhere).within("all_namespaces")
    if everywhere:
        if namespace != DEFAULT_NAMESPACE:
            raise InvalidArgument("give either namespace or all_namespaces", field="namespace")
        listed = yield from operations.namespaces(include_dropped=True)
        calls = [call_of(kind, found.name, *terms) for found in listed]
    pages = []
    for call in calls:
        pages += [(call.namespace, page) for page in (yield from every_page(call))]
    return pages


def _gather(report: Erasure | SubjectReport, namespace: str, page: Any, found: list[str]) -> None:
    fresh = [hash for hash in page.derived if report.namespaces.get(hash) != namespace]
    report.kept += page.kept
    report.derived += fresh
    report.namespaces |= dict.fromkeys([*found, *fresh, *(k.hash for k in page.kept)], namespace)


def _erasure(pages: list[tuple[str, governance.ErasedPage]]) -> Erasure:
    report = Erasure()
    for namespace, page in pages:
        report.erased += page.erased
        _gather(report, namespace, page, page.erased)
    return report


def forget_subject(
    subject: str,
    *,
    mentions: bool = False,
    all_namespaces: bool = False,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[Erasure]:
    """Erases every version of every grain whose subject, object, user_id or subject_did it is.

    With `mentions`, also those that have the name anywhere. `purge` then removes the bytes.
    """
    kind = governance.ForgetSubject
    pages = yield from _each_namespace(kind, namespace, all_namespaces, subject, mentions, "")
    return _erasure(pages)


def report_subject(
    subject: str,
    *,
    mentions: bool = False,
    all_namespaces: bool = False,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[SubjectReport]:
    """The grains that `forget_subject` would find, with the same arguments."""
    kind, report = governance.ReportSubject, SubjectReport()
    pages = yield from _each_namespace(kind, namespace, all_namespaces, subject, mentions, "")
    for name, page in pages:
        report.grains += page.grains
        _gather(report, name, page, [grain.hash for grain in page.grains])
    return report


def drop_namespace(namespace: str) -> Steps[Erasure]:
    """Erases every grain of a namespace, for good. It stays listed if any must be kept."""
    return _erasure((yield from _each_namespace(governance.DropNamespace, namespace, False, "")))


def set_expiry(spans: Mapping[str, Span], *, namespace: str = DEFAULT_NAMESPACE) -> Steps[None]:
    """Sets, by type, how many seconds a grain stays after it was stored. Other types stay."""
    if not isinstance(spans, Mapping):
        raise wrong_kind("a map from types to seconds", spans)
    seconds = {name: math.ceil(seconds_of(span, str(name))) for name, span in spans.items()}
    yield call_of(governance.SetExpiry, namespace, seconds)


def get_expiry(*, namespace: str = DEFAULT_NAMESPACE) -> Steps[dict[str, int]]:
    """Those seconds, by type."""
    seconds: dict[str, int] = yield call_of(governance.GetExpiry, namespace)
    return seconds


def read_journal(
    *, after: int = 0, hash: str | None = None, namespace: str = DEFAULT_NAMESPACE
) -> Call[Page[JournalEntry]]:
    """Iterates over who changed what, and when, oldest first, past the seq `after`.

    With a `hash`, it gives only the changes that name that grain, in entries without bodies.
    """
    call: Call[Page[JournalEntry]] = call_of(governance.ReadJournal, namespace, after, "", hash)
    return call


def journal_head(*, namespace: str = DEFAULT_NAMESPACE) -> Steps[str]:
    """The end of the journal. Saved elsewhere, it exposes any later rewrite or cut."""
    head: str = yield call_of(governance.GetJournalHead, namespace)
    return head


def verify_journal(head: str | None = None, *, namespace: str = DEFAULT_NAMESPACE) -> Steps[Audit]:
    """Checks the journal's chain, and that it contains a head that was saved earlier."""
    pages: list[CheckedPage] = yield from every_page(
        call_of(governance.VerifyJournal, namespace, head, "")
    )
    return Audit(sum(page.entries for page in pages), pages[-1].problems, pages[-1].head)
