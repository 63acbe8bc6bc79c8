"""Keeps, for each version of a consent, when it is in force. Reads look that up in one step."""

from grainmesh_api.codec import LATEST_MS
from grainmesh_node.rules import authority, fields, links
from grainmesh_node.rules.links import Held
from grainmesh_node.state import timers
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys, records
from grainmesh_node.storage.namespace import FORGOTTEN, NamespaceKeys
from grainmesh_node.storage.records import Standing

_ENDED = Standing(0, 0, withdrawn=True)
_AWAITED = Standing(LATEST_MS, LATEST_MS, withdrawn=False)  # neither in force nor ended


def is_withdrawal(consent: Held) -> bool:
    return bool(consent.payload.get(fields.KEY["is_withdrawal"]))


def withdrawn_by(space: NamespaceKeys, grain: Held) -> list[Held]:
    """If the grain is a withdrawal, the grants that it names and that are still stored."""
    if grain.code != fields.CONSENT or not is_withdrawal(grain):
        return []
    named = (links.find(space, a) for a in fields.addresses(grain.payload, "prior_consent"))
    return [g for g in named if g and g.code == fields.CONSENT and not is_withdrawal(g)]


def is_withdrawn(space: NamespaceKeys, address: bytes) -> bool:
    return space.standing(address) == _ENDED


def enter(txn: Transaction, consent: Held) -> None:
    """For a consent that has arrived, or gained another version."""
    if is_withdrawal(consent):
        for prior in fields.addresses(consent.payload, "prior_consent"):
            end(txn, prior)
        end(txn, consent.address)
        return
    versions = links.chain(txn, consent.address)
    newest = links.find(txn, versions[-1])
    if txn.seq_of(versions[-1]) == FORGOTTEN or any(is_withdrawn(txn, a) for a in versions):
        standing = _ENDED
    elif newest is None or newest.code != fields.CONSENT:
        standing = _AWAITED  # an import's next batch may renew it, so nothing is erased yet
    else:
        since_ms = _time(newest.payload, "valid_from", LATEST_MS)
        until_ms = _time(newest.payload, "valid_to", 0)
        standing = Standing(since_ms or 0, LATEST_MS if until_ms is None else until_ms, False)
    _set(txn, versions, standing)


def _time(payload: dict[str, object], name: str, if_unreadable: int) -> int | None:
    if fields.KEY[name] not in payload:
        return None
    time_ms = fields.number(payload, name)
    return if_unreadable if time_ms is None else min(max(time_ms, 0), LATEST_MS)


def end(txn: Transaction, address: bytes) -> None:
    """For good, and also for a consent that an import has yet to bring."""
    known = links.find(txn, address)
    if known is None or known.code == fields.CONSENT:
        _set(txn, links.chain(txn, address), _ENDED)


def leave(txn: Transaction, consent: Held) -> None:
    """A forgotten version ends, since no withdrawal could reach it. The latest ends them all."""
    old = consent.record.superseded_by
    _set(txn, [consent.address] if old else links.chain(txn, consent.address), _ENDED)


def _set(txn: Transaction, versions: list[bytes], standing: Standing) -> None:
    for address in versions:
        if txn.standing(address) != standing:
            authority.check_standing(txn, address, standing)
            txn.writes[txn.prefix + keys.STANDING + address] = records.encode(standing)
            if standing.withdrawn or standing.until_ms < LATEST_MS:
                due_ms = txn.time_ms if standing.withdrawn else max(standing.until_ms, txn.time_ms)
                timers.start(txn, due_ms, timers.Kind.CASCADE, address)


def has_ended(txn: Transaction, basis: bytes) -> bool:
    standing = txn.standing(basis)
    if standing is None:
        return not txn.allows(basis, txn.time_ms)
    return is_over(standing, txn.time_ms)


def is_over(standing: Standing, time_ms: int) -> bool:
    return standing.withdrawn or standing.until_ms <= time_ms


def take_over(txn: Transaction, address: bytes, standing: Standing) -> None:
    """Ends a version as another copy of the namespace has, without the grain that ended it."""
    if not is_withdrawn(txn, address):
        _set(txn, [address], standing)
