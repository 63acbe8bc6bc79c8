"""The calls of AccessService and their results, as access.proto describes them."""

import re
from typing import Annotated, Literal, get_args

import msgspec

from grainmesh_api import limits
from grainmesh_api.arguments import between, described, text_of, unnamed
from grainmesh_api.calls import Call, Page
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.secrets import SEED_BYTES
from grainmesh_api.values import check_namespace

Verb = Literal["read", "write", "vote", "erase", "admin", "import"]
VERBS: tuple[Verb, ...] = get_args(Verb)

DAY_MS = 24 * 60 * 60 * 1000
DEFAULT_TTL_MS = 90 * DAY_MS
MAX_TTL_MS = 3653 * DAY_MS

_DID = re.compile(r"did:[a-z0-9]+:[!-~]+")
_ID = re.compile(r"[0-9a-f]{16}")
_MAX_NAMES = 100


def _did(given: object) -> str:
    if not _DID.fullmatch(did := str(text_of(limits.MAX_NAME_BYTES)(given))):
        raise InvalidArgument("must be a DID, such as did:key:z6Mk… or did:web:example.com")
    return did


def _name(given: object) -> str:
    return unnamed(check_namespace, given)


def _prefix(given: object) -> str:
    return "" if given == "" else _name(given)


def _id(given: object) -> str:
    # What was given is not repeated, since it may be a secret.
    if not isinstance(given, str) or not _ID.fullmatch(given):
        raise InvalidArgument("must be a token's id, 16 hex digits, as the list of tokens has it")
    return given


_Limit = Annotated[int, between(0, 2**62)]


class Quota(msgspec.Struct, omit_defaults=True):
    """Limits on a token or a namespace. 0 is no limit, and None is the default."""

    calls_per_s: _Limit | None = None
    bytes_per_s: _Limit | None = None
    concurrent_calls: _Limit | None = None
    watchers: _Limit | None = None
    grains: _Limit | None = None
    stored_bytes: _Limit | None = None


DEFAULT_QUOTA = Quota(1000, 4 * limits.MIB, 32, 64, 10_000_000, 10 * 1024 * limits.MIB)
"""Of a token. It may take an eighth of a server's room for calls, and of that for watchers."""


class Token(msgspec.Struct):
    """What a token allows. It has no secret."""

    id: str
    principal: str
    verbs: list[str]
    namespaces: list[str]
    prefixes: list[str]  # an empty one reaches every namespace
    created_at: int
    expires_at: int | None
    quota: Quota
    note: str


class NewToken(msgspec.Struct):
    """A token with its secret, which cannot be read again."""

    secret: str
    token: Token

    @property
    def id(self) -> str:
        return self.token.id

    def __repr__(self) -> str:
        return f"NewToken(secret=…, token={self.token!r})"


class NamespaceQuota(msgspec.Struct):
    name: str
    prefix: bool
    quota: Quota


class AccessCall[R](Call[R]):
    """A call about the whole store."""


class CreateToken(AccessCall[NewToken]):
    principal: Annotated[str, described(_did, pattern=f"^{_DID.pattern}$")]
    verbs: list[Verb]
    namespaces: list[Annotated[str, described(_name, minLength=1)]]
    prefixes: list[Annotated[str, _prefix]]
    ttl_ms: Annotated[int, between(1, MAX_TTL_MS)] | None
    quota: Quota | None
    note: Annotated[str, text_of(limits.MAX_NAME_BYTES, required=False)]
    seed: bytes

    def check(self) -> None:
        if not self.verbs:
            raise InvalidArgument(f"must have at least one of {', '.join(VERBS)}", field="verbs")
        if not 1 <= len(self.namespaces) + len(self.prefixes) <= _MAX_NAMES:
            cause = f"a token needs from 1 to {_MAX_NAMES} namespaces and prefixes, or all of them"
            raise InvalidArgument(cause, field="namespaces")
        if self.seed and not SEED_BYTES <= len(self.seed) <= 256:
            raise InvalidArgument(f"must have {SEED_BYTES} to 256 random bytes", field="seed")


class ListTokens(AccessCall[Page[Token]]):
    page_token: str


class RevokeToken(AccessCall[None]):
    id: Annotated[str, described(_id, pattern=f"^{_ID.pattern}$")]


class GetOwnToken(AccessCall[Token | None]):
    pass


class SetQuota(AccessCall[None]):
    name: Annotated[str, _prefix]
    prefix: bool
    quota: Quota | None

    def check(self) -> None:
        if not (self.name or self.prefix):
            raise InvalidArgument("must not be empty", reason="ERR_EMPTY", field="name")
        for name in ("concurrent_calls", "watchers"):
            if getattr(self.quota, name, None) is not None:
                raise InvalidArgument("is a limit of tokens, not of namespaces", field=name)


class ListQuotas(AccessCall[list[NamespaceQuota]]):
    pass


METHODS = frozenset(kind.__name__ for kind in AccessCall.__subclasses__())
