"""Answers the calls of AccessService, as changes to the catalog."""

import logging
from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from grainmesh_api import access, limits, mirror, secrets
from grainmesh_api.calls import Page
from grainmesh_api.codec import LATEST_MS
from grainmesh_api.errors import Denied, InvalidArgument, NotFound, token_revoked
from grainmesh_api.messages import read_token
from grainmesh_api.v1 import access_pb2 as pb
from grainmesh_api.v1.cluster_pb2 import Access, Catalog
from grainmesh_node import clock
from grainmesh_node.access import keyring
from grainmesh_node.query.listings import page_of

logger = logging.getLogger(__name__)

ADMIN = "did:grainmesh:admin"

# The catalog is logged whole with each change, so these bound the size of that entry.
MAX_TOKENS = 10_000
MAX_QUOTAS = 10_000
_MAX_BYTES = 4 * limits.MIB

_LISTED_AFTER_EXPIRY_MS = 7 * access.DAY_MS

Change = Callable[[Catalog], None]
"""It may run again on a catalog that already has its change, and must then do nothing."""


class Keeper(Protocol):
    def read(self) -> Catalog: ...

    def update(self, change: Change) -> Catalog: ...

    def spread(self, catalog: Catalog) -> None:
        """Returns once all that serve the store have this version, or raises `Unavailable`."""


def answer(keeper: Keeper, call: access.AccessCall[Any]) -> Any:
    return _ANSWERS[type(call)](keeper, call)


def admit_first(keeper: Keeper, secret: str) -> None:
    """An admin token file's secret counts once. A new one takes the place of the last."""
    digest = secrets.digest_of(secret)

    def change(catalog: Catalog) -> None:
        state = catalog.access
        if digest in state.from_files:
            return
        if digest not in state.tokens and secrets.id_of(digest) not in state.revoked:
            for earlier in state.from_files:
                if earlier in state.tokens and not state.tokens[earlier].HasField("expires_at"):
                    _revoke(state, earlier)
            first = pb.Token(
                id=secrets.id_of(digest),
                principal=ADMIN,
                verbs=access.VERBS,
                prefixes=[""],
                created_at=clock.wall_ms(),
                quota=pb.Quota(**dict.fromkeys(access.Quota.__struct_fields__, 0)),
                note="from the admin token file",
            )
            state.tokens[digest].CopyFrom(first)
        state.from_files.append(digest)

    if digest not in keeper.update(change).access.tokens:
        logger.warning("the admin token file's token has ended; a new secret there would count")


def merge(target: Access, other: Access) -> None:
    """Adds another store's tokens and quotas, as in a restore. No revoked token comes back."""
    target.SetInParent()
    own_admins = set(target.from_files)  # whoever restores has one of these, and must keep it
    for digest, token in other.tokens.items():
        replaced = own_admins and (digest in own_admins or not token.HasField("expires_at"))
        if not (digest in target.tokens or token.id in target.revoked or replaced):
            target.tokens[digest].CopyFrom(token)
    target.revoked.update(other.revoked)
    for digest in [d for d, token in target.tokens.items() if token.id in target.revoked]:
        if digest in own_admins:
            del target.revoked[secrets.id_of(digest)]
        else:
            del target.tokens[digest]
    target.from_files.extend([d for d in other.from_files if d not in target.from_files])
    known = {(quota.name, quota.prefix) for quota in target.quotas}
    target.quotas.extend(q for q in other.quotas if (q.name, q.prefix) not in known)


def _shown(token: pb.Token) -> access.Token:
    return access.Token(**mirror.read_struct(token, access.Token, ""))


def _message_of(quota: access.Quota | None) -> pb.Quota:
    return pb.Quota(**msgspec.to_builtins(quota or access.Quota()))


def _check_caller(state: Access) -> None:
    """The replica that let the call in may have been behind."""
    caller = keyring.current.get()
    if caller and caller.id in state.revoked:
        raise token_revoked()


def _check_size(state: Access) -> None:
    if len(state.tokens) > MAX_TOKENS or len(state.quotas) > MAX_QUOTAS:
        raise limits.exceeded("a store has at most 10,000 tokens and 10,000 quotas")
    if state.ByteSize() > _MAX_BYTES:
        raise limits.exceeded("a store's tokens and quotas take at most 4 MiB; use prefixes")


def _create(keeper: Keeper, call: access.CreateToken) -> access.NewToken:
    secret = secrets.secret_of(call.seed) if call.seed else secrets.new_secret()
    digest, now_ms = secrets.digest_of(secret), clock.wall_ms()
    token = pb.Token(
        id=secrets.id_of(digest),
        principal=call.principal,
        verbs=[verb for verb in access.VERBS if verb in call.verbs],
        namespaces=sorted(set(call.namespaces)),
        prefixes=sorted(set(call.prefixes)),
        created_at=now_ms,
        expires_at=now_ms + (call.ttl_ms or access.DEFAULT_TTL_MS),
        quota=_message_of(access.DEFAULT_QUOTA),
        note=call.note,
    )
    token.quota.MergeFrom(_message_of(call.quota))

    def change(catalog: Catalog) -> None:
        state = catalog.access
        _check_caller(state)
        if digest in state.tokens:
            first = state.tokens[digest]
            token.expires_at += first.created_at - token.created_at
            token.created_at = first.created_at
        if token.id in state.revoked or state.tokens.get(digest, token) != token:
            raise InvalidArgument("was already used for another token", field="seed")
        if digest not in state.tokens:
            _drop_ended(state, now_ms)
            state.tokens[digest].CopyFrom(token)
            _check_size(state)

    keeper.update(change)
    return access.NewToken(secret, _shown(token))


def _drop_ended(state: Access, now_ms: int) -> None:
    is_full = len(state.tokens) >= MAX_TOKENS
    horizon_ms = now_ms - (0 if is_full else _LISTED_AFTER_EXPIRY_MS)
    for digest in [d for d, token in state.tokens.items() if 0 < token.expires_at < horizon_ms]:
        del state.tokens[digest]
    by_end = sorted(state.revoked, key=state.revoked.__getitem__, reverse=True)
    for position, id in enumerate(by_end):
        if position >= MAX_TOKENS or state.revoked[id] < now_ms - _LISTED_AFTER_EXPIRY_MS:
            del state.revoked[id]


def _revoke(state: Access, digest: str) -> None:
    token = state.tokens[digest]
    state.revoked[token.id] = token.expires_at or LATEST_MS
    del state.tokens[digest]


def _revoke_by_id(keeper: Keeper, call: access.RevokeToken) -> None:
    def change(catalog: Catalog) -> None:
        for digest in [d for d in catalog.access.tokens if secrets.id_of(d) == call.id]:
            _check_caller(catalog.access)
            _revoke(catalog.access, digest)

    catalog = keeper.update(change)
    if call.id not in catalog.access.revoked:
        raise NotFound(f"the store has no token {call.id}")
    keeper.spread(catalog)


def _place(token: pb.Token) -> bytes:
    return token.created_at.to_bytes(8) + bytes.fromhex(token.id)


def _list(keeper: Keeper, call: access.ListTokens) -> Page[access.Token]:
    after = read_token(call.page_token, 16)
    horizon_ms = clock.wall_ms() - _LISTED_AFTER_EXPIRY_MS
    tokens = [t for t in keeper.read().access.tokens.values() if not 0 < t.expires_at < horizon_ms]
    left = sorted((token for token in tokens if _place(token) > after), key=_place)
    placed = ((_place(token), token) for token in left)
    page = page_of(placed, limits.MAX_PAGE_RESULTS, pb.Token.ByteSize, limits.MAX_REPLY_BYTES)
    return Page([_shown(token) for token in page.items], page.next_token)


def _own(_keeper: Keeper, _call: access.GetOwnToken) -> access.Token | None:
    caller = keyring.current.get()
    return _shown(caller.token) if caller else None


def _set_quota(keeper: Keeper, call: access.SetQuota) -> None:
    wanted = pb.NamespaceQuota(name=call.name, prefix=call.prefix, quota=_message_of(call.quota))

    def change(catalog: Catalog) -> None:
        if not catalog.HasField("access"):
            cause = "quotas bind the holders of tokens, and this store has no tokens"
            raise Denied(cause, reason="ERR_TOKENS_OFF")
        state = catalog.access
        _check_caller(state)
        quotas = [q for q in state.quotas if (q.name, q.prefix) != (call.name, call.prefix)]
        quotas += [wanted] if wanted.quota.ListFields() else []
        state.ClearField("quotas")
        state.quotas.extend(sorted(quotas, key=lambda quota: (quota.name, quota.prefix)))
        if wanted.quota.ListFields():
            _check_size(state)

    keeper.spread(keeper.update(change))


def _list_quotas(keeper: Keeper, _call: access.ListQuotas) -> list[access.NamespaceQuota]:
    kind = access.NamespaceQuota
    return [kind(**mirror.read_struct(quota, kind, "")) for quota in keeper.read().access.quotas]


_ANSWERS: dict[type, Callable[[Keeper, Any], Any]] = {
    access.CreateToken: _create,
    access.ListTokens: _list,
    access.RevokeToken: _revoke_by_id,
    access.GetOwnToken: _own,
    access.SetQuota: _set_quota,
    access.ListQuotas: _list_quotas,
}
