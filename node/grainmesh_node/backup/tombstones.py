"""What a namespace has erased, without content, and how an earlier copy of it erases the same.

STATE                the link of the journal's first entry, which tells one store from another
STANDING | address   a consent that has ended, and so hides grains
JOURNAL | seq        an `Erasure`
"""

from collections.abc import Iterator

import msgspec

from grainmesh_api import governance
from grainmesh_api.turns import in_turns
from grainmesh_node.backup.pages import Row
from grainmesh_node.rules import ballots, erasure, imports, links, standings, versions
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import journal, keys, records
from grainmesh_node.storage.journal import LINK_BYTES, Kind
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.storage.records import NamespaceState

_ENTRIES_A_SIGN = 10_000


class Erasure(msgspec.Struct, array_like=True):
    """What is of interest in one journal entry."""

    link: bytes
    grains: list[tuple[bytes, bytes | None]]  # address and cause
    dropped: bool
    # The number of an erased actor, in its first entry. That names it in every copy that has the
    # entry, whereas a hash of the name would let a guess be confirmed.
    actor: int


_decode = msgspec.msgpack.Decoder(Erasure).decode


def first_link(reader: NamespaceReader) -> bytes:
    return next((stored[:LINK_BYTES] for _, stored in journal.stored_entries(reader)), b"")


def rows(reader: NamespaceReader, state: NamespaceState) -> Iterator[Row | None]:
    """None is a sign of life in a long scan."""
    prefix, snapshot = reader.prefix, reader.snapshot
    yield prefix + keys.STATE, first_link(reader)
    for address, value in in_turns(snapshot.items(prefix + keys.STANDING)):
        if standings.is_over(records.decode_standing(value), snapshot.now_ms()):
            yield prefix + keys.STANDING + address, value
    nameless = {n for n in range(1, state.actors + 1) if reader.actor_name(n) is None}
    if not (state.forgotten or nameless):
        return
    for count, (seq, stored) in enumerate(in_turns(journal.stored_entries(reader)), 1):
        entry = journal.entry_of(stored)
        found = Erasure(
            stored[:LINK_BYTES],
            [(c.address, c.detail) for c in entry.changes if c.kind is Kind.FORGET],
            any(change.kind is Kind.DROP for change in entry.changes),
            entry.actor if entry.actor in nameless else 0,
        )
        nameless.discard(entry.actor)
        if found.grains or found.dropped or found.actor:
            yield journal.key_of(reader, seq), records.encode(found)
        if count % _ENTRIES_A_SIGN == 0:
            yield None


def apply(txn: Transaction, suffix: bytes, value: bytes) -> int:
    """Returns how many grains the row removed. No policy is asked: the store has done that."""
    kind, rest = suffix[:1], suffix[1:]
    if kind == keys.STANDING:
        standings.take_over(txn, rest, records.decode_standing(value))
    if kind != keys.JOURNAL:
        return 0
    found = _decode(value)
    is_ours = (txn.get(txn.prefix + suffix) or b"").startswith(found.link)
    if is_ours and (name := txn.actor_name(found.actor)):
        txn.forget_actor(name)
    removed = 0
    for address, cause in found.grains:
        if grain := links.find(txn, address):
            if cause == erasure.DROP:
                ballots.discard(txn, address)
            versions.remove(txn, grain, cause)
            removed += 1
        else:
            imports.forget_absent(txn, address, cause)
    if found.dropped and not is_ours and not txn.state.total:
        erasure.drop_namespace(txn, governance.DropNamespace(txn.name, ""))
    return removed
