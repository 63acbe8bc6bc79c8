"""The calls of the API as checked, plain values, each typed by its result.

A node answers these. The embedded SDK hands them over directly, and over gRPC they travel as the
messages of service.proto, which describes what each one does.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec

from grainmesh_api import limits
from grainmesh_api.codec import Draft, address_of
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.filters import Filter
from grainmesh_api.grain import Grain
from grainmesh_api.payload import check_field
from grainmesh_api.primitives import Hint
from grainmesh_api.schema import STATUS, TIME_FIELDS
from grainmesh_api.turns import in_turns
from grainmesh_api.values import (
    DEFAULT_NAMESPACE,
    Canonicalizer,
    check_address,
    check_namespace,
    epoch_ms,
    wrong_kind,
)

Mode = Literal["hybrid", "keyword", "vector"]
Consistency = Literal["linearizable", "local"]
ChangeKind = Literal["added", "superseded", "forgotten", "verified"]

NOW = "now"
"""The cursor that stands for a namespace's latest change."""


class _Scored(NamedTuple):
    grain: Grain
    score: float


class Hit(_Scored):
    """One result of a recall. It unpacks as `grain, score`; the rest are attributes."""

    explanation: dict[str, float] | None = None
    """With `explain=True`, the parts that add up to the score, by name."""

    hints: Sequence[Hint] = ()
    """The hyperedges that the grain is in, with their other members."""

    stale_seq = 0  # within a node: the grain's number, if this use would refresh it

    def with_grain(self, grain: Grain) -> Hit:
        hit = Hit(grain, self.score)
        vars(hit).update(vars(self))
        return hit


def rank(score: float, created_ms: int, namespace: str) -> tuple[float, int, str]:
    """Orders the hits of several namespaces: by score, and where that is equal, newest first."""
    return -score, -created_ms, namespace


class Hits(list[Hit]):
    """The results of a recall, best first."""

    pending = 0
    """How many of the namespace's grains still waited for a vector."""


class Change(msgspec.Struct):
    """One change to a namespace. Watch from its `cursor` to get those after it."""

    kind: ChangeKind
    hash: str
    grain: Grain | None  # as it is now; None if it has been forgotten
    successor: str | None
    time_ms: int
    cursor: str


class Page[R](msgspec.Struct):
    items: list[R]
    next_token: str = ""


class Namespace(msgspec.Struct):
    name: str
    types: dict[str, int]  # current grains of each type
    superseded: int
    forgotten: int

    @property
    def grains(self) -> int:
        """How many current grains it has."""
        return sum(self.types.values())


class Description(msgspec.Struct):
    embedder: str
    dimensions: int


class Backlog(msgspec.Struct):
    pending: int
    mark: int


_check_time = partial(check_field, STATUS.fields["system_valid_to"])


def _check_retractions(given: object) -> list[int]:
    if type(given) is not list:
        raise wrong_kind("a list of times", given)
    if len(given) > limits.MAX_RETRACTIONS:
        raise limits.exceeded("has more than the limit of 1,000 times")
    return sorted(map(_check_time, given))


_Tally = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Use(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """What feedback, finished actions and recalls have made of a grain."""

    successes: _Tally = 0
    failures: _Tally = 0
    used_at: _Tally = 0


def _check_use(given: object) -> Use:
    try:
        return msgspec.convert(msgspec.structs.asdict(given) if type(given) is Use else given, Use)
    except msgspec.ValidationError as error:
        cause = f"must have the whole numbers successes, failures and used_at ({error!s:.200})"
        raise InvalidArgument(cause) from None


_TRANSFER_CHECKS: tuple[tuple[str, Callable[[Any], Any]], ...] = (
    ("system_valid_to", _check_time),
    ("verification_status", partial(check_field, STATUS.fields["verification_status"])),
    ("known_from", _check_time),
    ("retractions", _check_retractions),
    ("use", _check_use),
)


class Transfer(msgspec.Struct, array_like=True, gc=False):
    """A grain with its place in history. Without a draft, it is about the grain at `hash`."""

    draft: Draft | None = None
    hash: str | None = None
    forgotten: bool = False
    supersedes: str | None = None
    superseded_by: str | None = None
    system_valid_to: int | None = None
    verification_status: str | None = None
    lasting_id: bytes | None = None
    known_from: int | None = None
    retractions: list[int] | None = None
    use: Use | None = None

    @property
    def size_bytes(self) -> int:
        return self.draft.size_bytes if self.draft else 0

    def check(self) -> None:
        """Checks all but the draft, and brings its times into milliseconds."""
        for name in ("hash", "supersedes", "superseded_by"):
            if getattr(self, name) is not None or (name == "hash" and not self.draft):
                check_address(getattr(self, name), name)
        for name, check in _TRANSFER_CHECKS:
            if (given := getattr(self, name)) is not None:
                try:
                    setattr(self, name, check(given))
                except InvalidArgument as error:
                    raise error.within(name) from None
        # The log's decoder is strict, and a command that it cannot read would stop the store.
        if type(self.forgotten) is not bool:
            raise wrong_kind("true or false", self.forgotten).within("forgotten")
        if not isinstance(self.lasting_id, bytes | None):
            raise wrong_kind("bytes", self.lasting_id).within("lasting_id")
        known = self.draft and self.hash and not self.draft.stamp
        if self.draft and known and self.hash != address_of(self.draft.blob):
            cause = "is not the address of the blob that comes with it"
            raise InvalidArgument(cause, reason="ERR_INTEGRITY", field="hash")
        if self.draft and self.forgotten:
            raise InvalidArgument("a forgotten grain comes without content", field="forgotten")
        if self.draft and self.draft.stamp and not 0 < len(self.lasting_id or b"") <= 32:
            cause = "must have 1 to 32 bytes for a grain without created_at"
            raise InvalidArgument(cause, field="lasting_id")


class Imported(msgspec.Struct):
    added: int = 0
    present: int = 0
    refused: int = 0
    forgotten: int = 0
    conflicts: int = 0
    protected: int = 0


class Call[R](msgspec.Struct):
    """A call whose result is an R."""


class NamespaceCall[R](Call[R]):
    namespace: str


class Write[R](NamespaceCall[R], kw_only=True):
    request_id: bytes | None = None
    actor: str = ""


class Read[R](NamespaceCall[R], kw_only=True):
    max_reply_bytes: int = limits.MAX_REPLY_BYTES  # of blobs; a reply has at least one
    local: bool = False  # without a read barrier


class Selection(msgspec.Struct, omit_defaults=True):
    type: str | None = None
    where: Filter | None = None
    include_superseded: bool = False
    valid_at: int | None = None
    known_at: int | None = None
    include_expired: bool = False
    include_retracted: bool = False

    @classmethod
    def everything(cls, type: str | None = None, where: Filter | None = None) -> Selection:
        """Every version that matches, whether or not it is superseded, expired or retracted."""
        return cls(type, where, True, include_expired=True, include_retracted=True)


class Add(Write[list[str]]):
    drafts: list[Draft]


class Supersede(Write[str]):
    address: bytes
    changes: dict[str, Any]
    vector: bytes | None


class Forget(Write[None]):
    address: bytes
    justification: str = ""


class Import(Write[Imported]):
    transfers: list[Transfer]


class Get(Read[list[Grain | None]]):
    """The result covers as many of the first addresses as fit in a reply."""

    addresses: list[bytes]


class History(Read[Page[Grain]]):
    address: bytes
    page_token: str


class Scan(Read[Page[Grain]]):
    selection: Selection
    page_size: int
    page_token: str


class Count(Read[int]):
    selection: Selection


class Recall(Read[Hits]):
    query: str
    selection: Selection
    k: int
    mode: Mode
    vector: bytes | None
    namespaces: list[str] = []  # if any, these are searched in place of `namespace`
    explain: bool = False


class Changes(Read[Page[Change]]):
    """The page token is a cursor, and the result always has one."""

    selection: Selection
    kinds: list[ChangeKind]
    page_token: str


class Flush(Read[Backlog]):
    wait_ms: int
    mark: int


class Export(Read[Page[Transfer]]):
    page_token: str


class ListNamespaces(Call[Page[Namespace]]):
    page_token: str
    include_dropped: bool = False


class Purge(Call[str]):
    token: str


class Describe(Call[Description]):
    pass


def check_changes(changes: object) -> dict[str, Any]:
    """The changes of a supersession as plain data. The store checks them against the type."""
    if not isinstance(changes, Mapping):
        raise wrong_kind("a map of fields", changes).within("changes")
    plain = dict(changes)
    for name in TIME_FIELDS & plain.keys():
        if isinstance(plain[name], datetime):
            try:
                plain[name] = epoch_ms(plain[name])
            except InvalidArgument as error:
                raise error.within(name) from None
    checked: dict[str, Any] = Canonicalizer().value(plain, depth=1)
    return checked


def check_namespaces(namespace: str, namespaces: object) -> list[str]:
    """The namespaces of a recall over several, each once."""
    if isinstance(namespaces, str) or not isinstance(namespaces, Collection):
        raise wrong_kind("a list of names", namespaces).within("namespaces")
    if namespace not in ("", DEFAULT_NAMESPACE):
        raise InvalidArgument("give either namespace or namespaces", field="namespaces")
    if not 1 <= len(namespaces) <= limits.MAX_RECALL_NAMESPACES:
        raise limits.exceeded("must have 1 to 100 names", "namespaces")
    return list(dict.fromkeys(map(check_namespace, namespaces)))


def check_choice(given: Any, choices: Any, field: str) -> Any:
    """`choices` is a Literal type."""
    if given not in (allowed := get_args(choices)):
        raise InvalidArgument(
            f"must be one of {', '.join(allowed)}, not {given!r:.80}", field=field
        )
    return given


def check_query(query: object) -> str:
    if not isinstance(query, str):
        raise wrong_kind("text", query).within("query")
    try:
        size_bytes = len(query[: limits.MAX_QUERY_BYTES + 1].encode())
    except UnicodeEncodeError:
        raise InvalidArgument("has half of a surrogate pair", field="query") from None
    if size_bytes > limits.MAX_QUERY_BYTES:
        raise limits.exceeded("is longer than the limit of 8 KiB", "query")
    return query.strip()


def collect_batch[Sized: (Draft, Transfer)](
    items: Iterable[Sized], field: str = "grains"
) -> list[Sized]:
    """Gathers a batch as it is checked, naming the item at fault and stopping at the limits."""
    batch: list[Sized] = []
    size_bytes = 0
    try:
        for item in in_turns(items):
            batch.append(item)
            size_bytes += item.size_bytes
            if size_bytes > limits.MAX_BATCH_BYTES or len(batch) > limits.MAX_BATCH_GRAINS:
                break
    except InvalidArgument as error:
        raise error.within(len(batch)).within(field) from None
    limits.check_batch(len(batch), size_bytes)
    return batch
