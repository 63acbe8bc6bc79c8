"""Stores, links and removes grains, and tells the bookkeeping of each rule. It asks no policy."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from grainmesh_api import codec
from grainmesh_api.codec import Draft
from grainmesh_api.errors import Denied
from grainmesh_api.payload import Payload, compact
from grainmesh_api.primitives import MARK, primitive_of
from grainmesh_api.schema import TYPE_KEY, TYPES
from grainmesh_node.rules import authority, fields, links, policies, pool, standings
from grainmesh_node.rules.links import Held
from grainmesh_node.state import timers
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys
from grainmesh_node.storage.namespace import FORGOTTEN
from grainmesh_node.storage.records import NO_EMBEDDER, Lease, Seal, Vectors
from grainmesh_node.storage.usage import FAILURE_COUNT, SUCCESS_COUNT
from grainmesh_node.text.forms import embedding_text

BASIS = fields.KEY["processing_basis"]
_CONTEXT = fields.KEY["context"]


def store(
    txn: Transaction,
    draft: Draft,
    payload: Payload,
    seal: Seal = Seal.NONE,
    known_from: int | None = None,
) -> bytes:
    if txn.grant:
        authority.check_names(txn.grant, draft.blob[2], payload)
    if draft.stamp:
        blob, address = _stamp(txn, draft.blob, payload)
    else:
        blob, address = draft.blob, sha256(draft.blob).digest()
        if seq := txn.seq_of(address):
            if seq == FORGOTTEN:
                cause = f"the grain {address.hex()} was forgotten, and cannot be stored again"
                raise Denied(cause, reason="ERR_FORGOTTEN")
            give_vector(txn, seq, draft.vector)
            return address
    basis = fields.as_address(payload[BASIS]) if BASIS in payload else None
    txn.insert(address, blob, payload, draft.vector, basis, seal, known_from)
    if payload.get(_CONTEXT) == {} and not draft.vector:
        _spare_the_embedder(txn, address, blob[2], payload)
    if basis:
        txn.state.has_bases = True
    if MARK in payload and (mark := primitive_of(blob[2], payload)) and mark not in txn.state.marks:
        txn.state.marks.append(mark)
    if SUCCESS_COUNT in payload or FAILURE_COUNT in payload:
        txn.state.has_worth = True
    if policies.KEY in payload:
        policies.register(txn, address, payload)
    if txn.grant and txn.state.has_lineages:
        authority.check_neighbours(txn, txn.predecessor(address), address)
    if blob[2] == fields.GOAL or blob[2] == fields.CONSENT:
        _enter(txn, links.require(txn, address))
    return address


def _spare_the_embedder(txn: Transaction, address: bytes, code: int, payload: Payload) -> None:
    """Logging later that a checkpoint has no text would double the syncs of its write."""
    if txn.model and txn.model.source != NO_EMBEDDER and not embedding_text(code, payload):
        txn.put_vectors(txn.seq_of(address), Vectors(txn.model.id, [], given=False))


def record(txn: Transaction, type_name: str, given: Mapping[str, Any], seal: Seal) -> bytes:
    """A grain of the store's own. It may lack what a client's must have, such as any voter."""
    kind = TYPES[type_name]
    payload = compact(kind, {name: value for name, value in given.items() if value is not None})
    payload |= {TYPE_KEY: type_name, codec.NAMESPACE: txn.name, codec.CREATED_AT: codec.LATEST_MS}
    return store(txn, Draft(codec.pack(kind.code, payload), stamp=True), payload, seal)


def give_vector(txn: Transaction, seq: int, vector: bytes | None) -> None:
    """A grain that is stored again keeps its vector, or gains one if it has none."""
    if vector and not txn.has_vectors(seq, (model := txn.model_for(vector)).id):
        txn.put_vectors(seq, Vectors(model.id, [vector], given=True))


def _stamp(txn: Transaction, blob: bytes, payload: Payload) -> tuple[bytes, bytes]:
    """The blob and address at the time of the write, moved on past any twins of the grain."""

    def at(offset_ms: int) -> tuple[bytes, bytes]:
        stamped = codec.restamp(blob, payload, txn.time_ms + offset_ms)
        return stamped, sha256(stamped).digest()

    first = at(0)
    if not txn.seq_of(first[1]):
        return first
    # Twins that come faster than one a millisecond form a run; bisect for its end.
    taken, free = 0, 1
    while txn.seq_of(at(free)[1]):
        taken, free = free, free * 2
    while free - taken > 1:
        middle = (taken + free) // 2
        taken, free = (middle, free) if txn.seq_of(at(middle)[1]) else (taken, middle)
    return at(free)


def _enter(txn: Transaction, grain: Held, lease: Lease | None = None) -> None:
    if grain.code == fields.CONSENT:
        standings.enter(txn, grain)
    elif not grain.record.superseded_by:
        pool.enter(txn, grain, lease)


def link(txn: Transaction, old: Held, successor: bytes, time_ms: int) -> None:
    """The successor may come later, or never."""
    authority.check_neighbours(txn, old.address, successor)
    lease = None
    if old.record.superseded_by:
        txn.relink(old.address, successor)
    else:
        lease = pool.leave(txn, old)
        txn.retire(old.address, successor, time_ms)
    policies.join(txn, old.address, successor)
    new = links.latest(txn, successor) if old.code in (fields.GOAL, fields.CONSENT) else None
    if new:
        _enter(txn, new, lease)
    if old.code == fields.CONSENT and not (new and new.code == fields.CONSENT):
        standings.enter(txn, old)


def leads_to(txn: Transaction, start: bytes, goal: bytes) -> bool:
    """Whether `goal` is `start` or one of its later versions."""
    # Without the second test, a history that is imported backwards would be walked again and again.
    return start == goal or (txn.predecessor(goal) is not None and goal in links.later(txn, start))


def remove(txn: Transaction, grain: Held, cause: bytes | None = None) -> None:
    authority.need_erase(txn, "removing a grain")
    if not grain.record.superseded_by:
        pool.leave(txn, grain)
    if grain.code == fields.CONSENT:
        standings.leave(txn, grain)
    if grain.record.seal is Seal.BALLOT and txn.get(txn.prefix + keys.BALLOT + grain.address):
        timers.start(txn, txn.time_ms, timers.Kind.BALLOT, grain.address)
    txn.forget(grain.address, cause)
