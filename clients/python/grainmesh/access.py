"""The SDK's methods for tokens and quotas, in the form of operations.py."""

import math
import os
from collections.abc import Collection
from typing import Any

from grainmesh.arguments import Span, seconds_of
from grainmesh.operations import Steps
from grainmesh_api import access
from grainmesh_api.access import NamespaceQuota, NewToken, Quota, Token, Verb
from grainmesh_api.arguments import checked
from grainmesh_api.calls import Call, Page
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.secrets import SEED_BYTES
from grainmesh_api.values import wrong_kind


def create_token(
    principal: str,
    verbs: Verb | Collection[Verb],
    *,
    namespaces: str | Collection[str] = (),
    prefixes: str | Collection[str] = (),
    all_namespaces: bool = False,
    ttl: Span | None = None,
    quota: Quota | None = None,
    note: str = "",
) -> Steps[NewToken]:
    """Makes a token for a DID. Its `secret` cannot be read again. It lasts 90 days by default."""
    ttl_ms = None if ttl is None else math.ceil(seconds_of(ttl, "ttl") * 1000)
    if ttl_ms is not None and not 0 < ttl_ms <= access.MAX_TTL_MS:
        raise InvalidArgument("must be above 0 and at most ten years", field="ttl")
    reach = _listed(namespaces), _prefixes(_listed(prefixes), all_namespaces, "prefixes")
    seed = os.urandom(SEED_BYTES)
    call = access.CreateToken(principal, _listed(verbs), *reach, ttl_ms, quota, note, seed)
    made: NewToken = yield checked(call)
    return made


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _prefixes(given: Any, everywhere: bool, field: str) -> Any:
    """An empty prefix is mostly a variable that was not set, and must not stand for everything."""
    if type(everywhere) is not bool:
        raise wrong_kind("true or false", everywhere).within("all_namespaces")
    if isinstance(given, Collection) and any(prefix == "" for prefix in given):
        raise InvalidArgument("must not be empty; ask for all namespaces instead", field=field)
    if everywhere and given:
        raise InvalidArgument("give either this or all namespaces", field=field)
    return [""] if everywhere else given


def list_tokens() -> Call[Page[Token]]:
    """Iterates over the tokens that are not revoked, oldest first, without their secrets."""
    return access.ListTokens("")


def revoke_token(token: str | Token | NewToken) -> Steps[None]:
    """Ends a token, given by its id. It returns only when every cell knows."""
    yield checked(access.RevokeToken(token.id if isinstance(token, Token | NewToken) else token))


def own_token() -> Steps[Token | None]:
    """What this client's token allows. None if the store asks for none."""
    token: Token | None = yield access.GetOwnToken()
    return token


def set_quota(
    quota: Quota | None,
    *,
    namespace: str | None = None,
    prefix: str | None = None,
    all_namespaces: bool = False,
) -> Steps[None]:
    """Replaces the quota of a namespace, or of each one with a prefix. None removes it."""
    prefixes = _prefixes([] if prefix is None else [prefix], all_namespaces, "prefix")
    if (namespace is None) == (not prefixes):
        raise InvalidArgument("give a namespace, a prefix or all namespaces", field="namespace")
    name = prefixes[0] if prefixes else namespace or ""
    yield checked(access.SetQuota(name, bool(prefixes), quota))


def list_quotas() -> Steps[list[NamespaceQuota]]:
    """The quotas of namespaces."""
    quotas: list[NamespaceQuota] = yield access.ListQuotas()
    return quotas
