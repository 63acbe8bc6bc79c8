"""Removes the grains of a type once they have been stored for longer than its namespace allows."""

from itertools import islice

import msgspec

from grainmesh_api import governance
from grainmesh_api.schema import TYPES
from grainmesh_node.rules import (
    changes,
    consents,
    links,
    policies,
    pool,
    protection,
    standings,
    versions,
)
from grainmesh_node.rules.links import Held
from grainmesh_node.state import timers
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import journal
from grainmesh_node.storage.keys import SEQ_BYTES

_PAGE = 500
_SWEEP_AT_MOST_EVERY_MS = 1000


def set_expiry(txn: Transaction, call: governance.SetExpiry) -> None:
    wanted, before = {TYPES[n].code: span for n, span in call.seconds.items()}, txn.state.expiry_s
    if wanted == before:
        return
    txn.state.expiry_s = wanted
    txn.note(journal.Change(journal.Kind.EXPIRY, b"", msgspec.json.encode(call.seconds)))
    for code, span_s in wanted.items():
        if before.get(code) != span_s:
            timers.start(txn, txn.time_ms, timers.Kind.EXPIRY, bytes([code]) + span_s.to_bytes(8))


def sweep(txn: Transaction, timer: timers.Timer) -> None:
    """Records lie in the order in which they were stored, so each sweep goes on from the last."""
    code, span_s = timer.about[0], int.from_bytes(timer.about[1:])
    if txn.state.expiry_s.get(code) != span_s:
        return
    reached, span_ms, old = int.from_bytes(timer.place), span_s * 1000, []
    due_ms = txn.time_ms + span_ms  # of a grain that is stored from now on
    with txn.reader() as reader:
        for count, (seq, record) in enumerate(islice(reader.records(reached), _PAGE + 1)):
            if count == _PAGE:
                due_ms = txn.time_ms
            elif record.stored_at + span_ms > txn.time_ms:
                due_ms = max(record.stored_at + span_ms, txn.time_ms + _SWEEP_AT_MOST_EVERY_MS)
                break
            else:
                reached = seq
                old += [seq] if record.blob[2] == code else []
    _expire(txn, [grain for seq in old if (grain := links.at(txn, seq))])
    timers.start(txn, due_ms, timer.kind, timer.about, reached.to_bytes(SEQ_BYTES))


def _expire(txn: Transaction, grains: list[Held]) -> None:
    walked: policies.Lineages = {}

    def must_stay(grain: Held) -> bool:
        in_use = changes.is_in_open_ballot(txn, grain) or pool.lease_of(txn, grain.address)
        bound = not protection.is_free(txn, grain, walked)
        return bool(in_use or bound or protection.is_retained(grain, txn.time_ms))

    spared = {grain.address for grain in protection.newest_first(grains) if must_stay(grain)}
    for address in (grain.address for grain in grains):
        if address in spared:
            timers.start(txn, txn.time_ms + consents.RETRY_SPARED_MS, timers.Kind.SPARED, address)
        else:
            versions.remove(txn, links.require(txn, address), b"expiry")


def retry(txn: Transaction, timer: timers.Timer) -> None:
    """Looks again at a grain that was spared. If from a cascade, the place is that consent."""
    grain = links.find(txn, timer.about)
    if grain is None:
        return
    span_s = txn.state.expiry_s.get(grain.code)
    if timer.place and standings.has_ended(txn, timer.place):  # it may have been renewed since
        consents.erase_unless_kept(txn, [grain], timer.place)
    elif grain.record.basis and consents.is_due(txn, grain):
        consents.erase(txn, [grain], grain.record.basis)
    elif span_s and grain.record.stored_at + span_s * 1000 <= txn.time_ms:
        _expire(txn, [grain])
