"""What each operation does to a namespace. An error undoes all of the operation."""

from hashlib import sha256
from typing import Any

import msgspec

from grainmesh_api import codec
from grainmesh_api.calls import Imported, Transfer
from grainmesh_api.codec import Draft
from grainmesh_api.errors import Conflict, Denied, Error
from grainmesh_api.payload import Payload
from grainmesh_api.turns import in_turns
from grainmesh_node.state import commands
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys
from grainmesh_node.storage.namespace import FORGOTTEN
from grainmesh_node.storage.records import Vectors


def run(txn: Transaction, operation: commands.NamespaceOperation) -> Any:
    """The result is plain data, so that it can be remembered for a retry."""
    return _OPERATIONS[type(operation)](txn, operation)


def _add(txn: Transaction, operation: commands.Add) -> list[bytes]:
    addresses: list[bytes] = []
    try:
        for draft in in_turns(operation.drafts):
            addresses.append(_store(txn, draft))
    except Error as error:
        if len(operation.drafts) > 1:
            error.within(len(addresses)).within("grains")
        raise
    return addresses


def _store(txn: Transaction, draft: Draft) -> bytes:
    payload = codec.payload_of(draft.blob)
    if draft.stamp:
        blob, address = _stamp(txn, draft.blob, payload)
        seq = 0
    else:
        blob, address = draft.blob, sha256(draft.blob).digest()
        seq = txn.seq_of(address)
    if seq == FORGOTTEN:
        cause = f"the grain {address.hex()} was forgotten, and cannot be stored again"
        raise Denied(cause, reason="ERR_FORGOTTEN")
    if seq == 0:
        txn.insert(address, blob, payload, draft.vector)
    elif draft.vector:
        _give_vector(txn, seq, draft.vector)
    return address


def _give_vector(txn: Transaction, seq: int, vector: bytes) -> None:
    """A grain that is stored again keeps its vector, or gains one if it has none."""
    model = txn.model_for(vector)
    if not _has_vectors(txn, seq, model.id):
        txn.put_vectors(seq, Vectors(model.id, [vector], given=True))


def _has_vectors(txn: Transaction, seq: int, model: bytes) -> bool:
    vectors = txn.vectors(seq)
    return vectors is not None and vectors.model == model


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


def _supersede(txn: Transaction, operation: commands.Supersede) -> list[bytes]:
    _, record = txn.require(operation.address)
    if record.superseded_by:
        winner = record.superseded_by.hex()
        cause = f"the grain {operation.address.hex()} is already superseded by {winner}"
        raise Conflict(cause, metadata={"winner": winner})
    draft = codec.encode_successor(record.blob, operation.changes, txn.name)
    draft.vector = operation.vector
    successor = _store(txn, draft)
    if _leads_to(txn, successor, operation.address):
        raise Conflict(f"the grain {successor.hex()} is an earlier version of this one")
    txn.retire(operation.address, successor, txn.time_ms)
    return [successor]


def _forget(txn: Transaction, operation: commands.Forget) -> None:
    txn.require(operation.address)
    txn.forget(operation.address)


def _import(txn: Transaction, operation: commands.Import) -> tuple[int, ...]:
    counts = Imported()
    for position, transfer in enumerate(in_turns(operation.transfers)):
        try:
            _import_one(txn, transfer, counts)
        except Error as error:
            raise error.within(position).within("transfers") from None
    return msgspec.structs.astuple(counts)


def _import_one(txn: Transaction, transfer: Transfer, counts: Imported) -> None:
    if transfer.draft:
        address = _import_grain(txn, transfer.draft, transfer.lasting_id, counts)
    else:
        address = bytes.fromhex(transfer.hash or "")
    if transfer.forgotten:
        seq = txn.seq_of(address)
        counts.forgotten += seq > 0
        if seq != FORGOTTEN:
            txn.forget(address)
        return
    if transfer.supersedes:
        _link(txn, bytes.fromhex(transfer.supersedes), address, None, counts)
    if transfer.superseded_by:
        successor = bytes.fromhex(transfer.superseded_by)
        _link(txn, address, successor, transfer.system_valid_to, counts)
    # A status that the store has already is at least as new as one in a file.
    status = transfer.verification_status
    found = txn.find(address) if status else None
    if status and status != "unverified" and found and not found[1].verification_status:
        txn.set_verification(address, status)


def _import_grain(
    txn: Transaction, draft: Draft, lasting_id: bytes | None, counts: Imported
) -> bytes:
    id_key = txn.prefix + keys.LASTING_ID + (lasting_id or b"")
    address = txn.get(id_key) if draft.stamp else sha256(draft.blob).digest()
    seq = txn.seq_of(address) if address else 0
    if address and seq == FORGOTTEN:
        counts.refused += 1
    elif address and seq:
        counts.present += 1
        if draft.vector:
            _give_vector(txn, seq, draft.vector)
    else:
        counts.added += 1
        address = _store(txn, draft)
        if draft.stamp:
            txn.writes[id_key] = address
    return address


def _link(
    txn: Transaction, old: bytes, successor: bytes, time_ms: int | None, counts: Imported
) -> None:
    """Replays a supersession. The successor may come later, or never."""
    found = txn.find(old)
    if found is None:
        return
    known = found[1].superseded_by
    # Forgetting a version joins its neighbours, so either side may have skipped one.
    if known and (_leads_to(txn, known, successor) or txn.seq_of(successor) == FORGOTTEN):
        return
    if _leads_to(txn, successor, old) or (known and txn.seq_of(known) != FORGOTTEN):
        counts.conflicts += 1
    elif known:
        txn.relink(old, successor)
    else:
        txn.retire(old, successor, txn.time_ms if time_ms is None else time_ms)


def _leads_to(txn: Transaction, start: bytes, goal: bytes) -> bool:
    """Whether `goal` is `start` or one of its later versions."""
    if txn.predecessor(goal) is None:  # so that a history imported backwards is not walked again
        return start == goal
    address: bytes | None = start
    while address and address != goal:
        found = txn.find(address)
        address = found[1].superseded_by if found else None
    return address is not None


def _put_vectors(txn: Transaction, operation: commands.PutVectors) -> None:
    if txn.model is None or txn.model.id != operation.model:
        return
    txn.follow_model()
    for seq, chunks in operation.chunks.items():
        if txn.record(seq) and not _has_vectors(txn, seq, operation.model):
            txn.put_vectors(seq, Vectors(operation.model, chunks, given=False))
    txn.state.embedded_seq = max(txn.state.embedded_seq, operation.upto_seq)


_OPERATIONS: dict[type, Any] = {
    commands.Add: _add,
    commands.Supersede: _supersede,
    commands.Forget: _forget,
    commands.Import: _import,
    commands.PutVectors: _put_vectors,
}
