"""Keeps, for each version of a consent, when it is in force. Reads look that up in one step."""

from grainmesh_api.codec import LATEST_MS
from grainmesh_node.rules import fields, links
from grainmesh_node.rules.links import Held
from grainmesh_node.state import timers
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys, records
from grainmesh_node.storage.records import Standing


def is_withdrawal(consent: Held) -> bool:
    return bool(consent.payload.get(fields.KEY["is_withdrawal"]))


def enter(txn: Transaction, consent: Held) -> None:
    """For a consent that has arrived, or gained an earlier version."""
    if is_withdrawal(consent):
        for prior in fields.addresses(consent.payload, "prior_consent"):
            end(txn, prior)
        end(txn, consent.address)
        return
    versions = links.chain(txn, consent.address)
    newest = (links.latest(txn, consent.address) or consent).payload
    withdrawn = any((known := txn.standing(address)) and known.withdrawn for address in versions)
    since_ms, until_ms = _time(newest, "valid_from", LATEST_MS), _time(newest, "valid_to", 0)
    standing = Standing(since_ms or 0, LATEST_MS if until_ms is None else until_ms, withdrawn)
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
        _set(txn, links.chain(txn, address), Standing(0, 0, withdrawn=True))


def _set(txn: Transaction, versions: list[bytes], standing: Standing) -> None:
    for address in versions:
        if txn.standing(address) != standing:
            txn.writes[txn.prefix + keys.STANDING + address] = records.encode(standing)
            if standing.withdrawn or standing.until_ms < LATEST_MS:
                due_ms = txn.time_ms if standing.withdrawn else max(standing.until_ms, txn.time_ms)
                timers.start(txn, due_ms, timers.Kind.CASCADE, address)


def has_ended(txn: Transaction, basis: bytes) -> bool:
    standing = txn.standing(basis)
    if standing is None:
        return not txn.allows(basis, txn.time_ms)
    return standing.withdrawn or standing.until_ms <= txn.time_ms
