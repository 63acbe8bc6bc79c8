"""Replays grains with their histories. What was here before keeps the protection that it has."""

from collections.abc import Callable
from hashlib import sha256

import msgspec

from grainmesh_api import codec
from grainmesh_api.calls import Imported, Transfer
from grainmesh_api.codec import Draft
from grainmesh_api.errors import Conflict, Denied, Error
from grainmesh_api.grain import RETRACTED, UNVERIFIED
from grainmesh_api.turns import in_turns
from grainmesh_node.rules import (
    authority,
    changes,
    fields,
    lifecycles,
    links,
    policies,
    protection,
    standings,
    versions,
    worth,
)
from grainmesh_node.rules.links import Held
from grainmesh_node.state import commands, timers
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys
from grainmesh_node.storage.namespace import FORGOTTEN

_KEEP_THEIR_TYPE = (fields.ACTION, fields.GOAL, fields.CONSENT)


def run(txn: Transaction, operation: commands.Import) -> tuple[int, ...]:
    importer = _Importer(txn)
    for position, transfer in enumerate(in_turns(operation.transfers)):
        try:
            importer.take(transfer)
        except Error as error:
            raise error.within(position).within("transfers") from None
    return msgspec.structs.astuple(importer.counts)


def forget_absent(txn: Transaction, address: bytes, cause: bytes | None = None) -> None:
    """A tombstone for a grain that is not here, so that nothing can bring it."""
    if txn.seq_of(address) != FORGOTTEN:
        txn.forget(address, cause)
        if txn.standing(address):  # the awaited version of a consent
            standings.end(txn, address)
        elif txn.state.has_bases:
            timers.start(txn, txn.time_ms, timers.Kind.CASCADE, address)


def _bare(transfer: Transfer) -> Transfer:
    """Without any of its past, as an add would bring it."""
    return Transfer(transfer.draft, transfer.hash, lasting_id=transfer.lasting_id)


class _Importer:
    def __init__(self, txn: Transaction) -> None:
        self._txn = txn
        self._known_seq = txn.state.seq  # a later grain is new, and comes with whatever past it has
        self._heirs: set[bytes] = set()  # new versions of earlier grains, which keep to their moves
        self.counts = Imported()

    def take(self, transfer: Transfer) -> None:
        txn = self._txn
        if transfer.forgotten:
            authority.need_erase(txn, "importing a forgotten grain")
        elif txn.grant and transfer != _bare(transfer):
            authority.need_import(txn, "importing a grain's history")
        if transfer.draft:
            address = self._grain(transfer.draft, transfer.lasting_id, transfer.known_from)
        else:
            address = bytes.fromhex(transfer.hash or "")
        if transfer.forgotten:
            self._forget(address)
            return
        if transfer.supersedes:
            self._link(bytes.fromhex(transfer.supersedes), address, None, told_again=False)
        if transfer.superseded_by:
            successor = bytes.fromhex(transfer.superseded_by)
            self._link(address, successor, transfer.system_valid_to, bool(transfer.draft))
        # A status that the store has already is at least as new as one in a file.
        status = transfer.verification_status or UNVERIFIED
        grain = links.find(txn, address) if status != UNVERIFIED else None
        if grain and not grain.record.verification_status:
            if grain.seq > self._known_seq:
                txn.set_verification(address, status)
            else:
                self._if_allowed(lambda: changes.verify(txn, grain, status))
        # A retraction that comes without its time has always been known.
        if (status == RETRACTED or transfer.retractions) and txn.seq_of(address) > self._known_seq:
            txn.date_retractions(address, transfer.retractions or ())
        if transfer.use and (seq := txn.seq_of(address)) > self._known_seq:
            worth.take_over(txn, seq, transfer.use)

    def _if_allowed(self, change: Callable[[], object], counted: bool = True) -> bool:
        """Each change checks before it writes, so a refused one leaves nothing to undo."""
        try:
            change()
        except Denied, Conflict:
            self.counts.protected += counted
            return False
        return True

    def _grain(self, draft: Draft, lasting_id: bytes | None, known_from: int | None) -> bytes:
        txn, counts = self._txn, self.counts
        id_key = txn.prefix + keys.LASTING_ID + (lasting_id or b"")
        address = txn.get(id_key) if draft.stamp else sha256(draft.blob).digest()
        seq = txn.seq_of(address) if address else 0
        if address and seq == FORGOTTEN:
            counts.refused += 1
        elif address and seq:
            counts.present += 1
            versions.give_vector(txn, seq, draft.vector)
        else:
            counts.added += 1
            payload = codec.payload_of(draft.blob)
            address = versions.store(txn, draft, payload, known_from=known_from)
            if draft.stamp:
                txn.writes[id_key] = address
            basis = fields.as_address(payload.get(versions.BASIS))
            if basis and policies.KEY in payload and standings.has_ended(txn, basis):
                timers.start(txn, txn.time_ms, timers.Kind.SPARED, address)
        return address

    def _forget(self, address: bytes) -> None:
        txn = self._txn
        grain = links.find(txn, address)
        if grain is None:
            forget_absent(txn, address)
        elif grain.seq > self._known_seq:
            versions.remove(txn, grain)
            self.counts.forgotten += 1
        else:
            self.counts.forgotten += self._if_allowed(lambda: changes.forget(txn, grain))

    def _link(
        self, address: bytes, successor: bytes, time_ms: int | None, told_again: bool
    ) -> None:
        """With `told_again`, the successor's own transfer is expected to name this grain."""
        txn = self._txn
        old = links.find(txn, address)
        if old is None:
            return
        if time_ms is None:
            new = txn.find(successor)
            time_ms = new[1].known_from if new else None
        known = old.record.superseded_by
        # Forgetting a version joins its neighbours, so either side may have skipped one.
        if known and (
            versions.leads_to(txn, known, successor) or txn.seq_of(successor) == FORGOTTEN
        ):
            return
        if versions.leads_to(txn, successor, address) or (known and txn.seq_of(known) != FORGOTTEN):
            self.counts.conflicts += 1
            return
        if self._forges_a_past(address, successor):
            self.counts.protected += 1
            return
        if old.seq <= self._known_seq or address in self._heirs:
            if not self._may_link(old, successor, told_again):
                return
            if old.code in (fields.ACTION, fields.GOAL):
                self._heirs.update([successor, *links.later(txn, successor)])
        versions.link(txn, old, successor, txn.time_ms if time_ms is None else time_ms)

    def _forges_a_past(self, old: bytes, successor: bytes) -> bool:
        """An earlier version could bring a protected grain under a policy that erases it."""
        txn = self._txn
        new = links.find(txn, successor) if txn.seq_of(successor) <= self._known_seq else None
        if new is None or old in fields.addresses(new.payload, "derived_from"):
            return False
        return not protection.is_free(txn, new)

    def _may_link(self, old: Held, successor: bytes, told_again: bool) -> bool:
        new = links.find(self._txn, successor)

        def check() -> None:
            if new and new.code != old.code and old.code in _KEEP_THEIR_TYPE:
                raise Denied("its successor is of another type")
            # An absent successor is held to have no fields, so only a free grain gives way to it.
            if old.seq <= self._known_seq:
                changes.check_successor(self._txn, old, new.payload if new else {})
            lifecycles.check_chain(self._txn, old, successor)

        return self._if_allowed(check, counted=bool(new) or not told_again)
