"""The tokens and quotas of one version of the catalog, in the form that each call looks up."""

from contextvars import ContextVar

from grainmesh_api import secrets
from grainmesh_api.errors import Unauthenticated
from grainmesh_api.v1 import access_pb2
from grainmesh_api.v1.cluster_pb2 import Catalog
from grainmesh_node import clock


class Limits:
    """A quota as plain numbers, where 0 is no limit."""

    __slots__ = ("bytes_per_s", "calls_per_s", "grains", "owner", "stored_bytes")

    def __init__(self, owner: str, quota: access_pb2.Quota) -> None:
        self.owner = owner
        self.calls_per_s, self.bytes_per_s = quota.calls_per_s, quota.bytes_per_s
        self.grains, self.stored_bytes = quota.grains, quota.stored_bytes


class Caller:
    """Whoever holds a token."""

    def __init__(self, token: access_pb2.Token, keyring: Keyring) -> None:
        self.token = token
        self.keyring = keyring
        self.id, self.principal = token.id, token.principal
        self.verbs = frozenset(token.verbs)
        self.expires_at = token.expires_at if token.HasField("expires_at") else None
        self.limits = Limits(f"the token {token.id}", token.quota)
        self.concurrent_calls, self.watchers = token.quota.concurrent_calls, token.quota.watchers
        self._names, self._prefixes = frozenset(token.namespaces), tuple(token.prefixes)
        self.reaches_all = "" in self._prefixes

    def reaches(self, namespace: str) -> bool:
        return namespace in self._names or namespace.startswith(self._prefixes)


current: ContextVar[Caller | None] = ContextVar("caller", default=None)
"""Set by the gate. None in an embedded store, in one without tokens, and between nodes."""


def may_see(namespace: str) -> bool:
    caller = current.get()
    return caller is None or caller.reaches(namespace)


class Keyring:
    def __init__(self, catalog: Catalog) -> None:
        self.version = catalog.version
        self.guards = catalog.HasField("access")
        self.access = catalog.access
        self._callers: dict[str, Caller] = {}
        quotas = self.access.quotas
        self._exact = {q.name: q.quota for q in quotas if not q.prefix}
        self._by_prefix = {q.name: q.quota for q in quotas if q.prefix}
        self._prefix_lengths = sorted(set(map(len, self._by_prefix)), reverse=True)
        self.has_quotas = bool(quotas)

    def caller(self, digest: str) -> Caller | None:
        """None for a token that this version does not have. An expired one is an error."""
        caller = self._callers.get(digest)
        if caller is None:
            if digest not in self.access.tokens:
                return None
            caller = self._callers[digest] = Caller(self.access.tokens[digest], self)
        if caller.expires_at is not None and caller.expires_at <= clock.wall_ms():
            raise Unauthenticated(f"the token {caller.id} has expired", reason="ERR_TOKEN_EXPIRED")
        return caller

    def has_revoked(self, digest: str) -> bool:
        return secrets.id_of(digest) in self.access.revoked

    def limits_of(self, namespace: str) -> Limits | None:
        """By the namespace's own quota, or else that of its longest prefix."""
        quota = self._exact.get(namespace)
        for length in self._prefix_lengths:
            if quota is None:
                quota = self._by_prefix.get(namespace[:length])
        return None if quota is None else Limits(f"the namespace {namespace!r}", quota)
