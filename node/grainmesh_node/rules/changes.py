"""The changes that a caller can ask for, each past every rule that bears on it."""

from collections.abc import Mapping
from typing import Any

from grainmesh_api import codec, governance
from grainmesh_api.arguments import joined
from grainmesh_api.codec import Draft
from grainmesh_api.errors import Conflict, Denied, InvalidArgument, no_such_grain
from grainmesh_api.grain import UNVERIFIED
from grainmesh_api.payload import Payload
from grainmesh_api.schema import GrainType
from grainmesh_node.rules import (
    authority,
    fields,
    lifecycles,
    links,
    policies,
    pool,
    protection,
    standings,
    versions,
    worth,
)
from grainmesh_node.rules.fields import KEY
from grainmesh_node.rules.links import Held
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys, records
from grainmesh_node.storage.records import Seal

# These tell of one supersession, and would be untrue of the next.
_NOT_CARRIED_OVER = (
    *("supersession_justification", "supersession_auth"),
    *("invalidation_type", "invalidation_reason", "invalidation_initiator"),
)


def act_as(txn: Transaction, name: str, field: str) -> str:
    """The voter or agent of a call, who is also its actor."""
    if name and txn.actor and name != txn.actor:
        raise Denied("is not the caller's own identity", reason="ERR_IDENTITY", field=field)
    txn.actor = txn.actor or name
    if not txn.actor:
        raise InvalidArgument("is needed, since the client has no identity", field=field)
    return txn.actor


def visible(txn: Transaction, address: bytes) -> Held:
    grain = links.require(txn, address)
    if grain.record.basis and not txn.allows(grain.record.basis, txn.time_ms):
        raise no_such_grain(txn.name, address.hex())
    return grain


def add(txn: Transaction, draft: Draft) -> bytes:
    payload = codec.payload_of(draft.blob)
    if versions.BASIS in payload:
        _check_basis(txn, payload)
    return versions.store(txn, draft, payload)


def add_fields(txn: Transaction, type_name: str, given: Mapping[str, Any], **own: Any) -> bytes:
    return add(txn, codec.encode(type_name, joined(given, own), txn.name))


def _check_basis(txn: Transaction, payload: Payload) -> None:
    basis = fields.as_address(payload.get(versions.BASIS))
    if basis and not txn.allows(basis, txn.time_ms):
        cause = "is a consent that is withdrawn, expired or not yet in force"
        raise Denied(cause, reason="ERR_CONSENT", field="processing_basis")


def successor_of(
    txn: Transaction, old: Held, changes: Mapping[str, Any], into: GrainType | None = None
) -> Draft:
    implied: dict[str, Any] = {name: None for name in _NOT_CARRIED_OVER if KEY[name] in old.payload}
    if old.record.lifted:
        policy = policies.own(old)
        if policy and policy._replace(lifted=False).holds:
            mode = policy.mode_at(txn.time_ms)
            implied["invalidation_policy"] = (
                None if mode == "open" else policy.terms | {"mode": mode}
            )
        implied["retention_policy"] = None
    if old.code == fields.GOAL and type(status := changes.get("task_status")) is str:
        waits = changes.get("depends_on", fields.listed(old.payload, "depends_on"))
        if status != pool.status_of(old):
            implied["goal_state"] = lifecycles.goal_state_of(status, bool(waits))
    return codec.encode_successor(old.record.blob, {**implied, **changes}, txn.name, into)


def supersede(
    txn: Transaction,
    old: Held,
    changes: Mapping[str, Any],
    vector: bytes | None = None,
    *,
    claiming: bool = False,
    into: GrainType | None = None,
) -> bytes:
    check_current(old)
    changes = authority.signed(txn, old, changes)
    draft = successor_of(txn, old, changes, into)
    payload = codec.payload_of(draft.blob)
    justified = check_successor(txn, old, payload)
    starts = fields.text(payload, "task_status") == "in_progress" != pool.status_of(old)
    if starts and old.code == fields.GOAL and not claiming:
        raise lifecycles.illegal("a task is put in progress by claiming it")
    _check_basis(txn, payload)
    grants = old.code == fields.CONSENT and not payload.get(KEY["is_withdrawal"])
    if grants and standings.is_withdrawn(txn, old.address):
        raise Denied("the consent was withdrawn for good; grant a new one", reason="ERR_CONSENT")
    if justified and old.code != fields.CONSENT and "requires_human_review" not in changes:
        draft = successor_of(txn, old, {**changes, "requires_human_review": True}, into)
        payload = codec.payload_of(draft.blob)
    draft.vector = vector
    successor = versions.store(txn, draft, payload)
    if versions.leads_to(txn, successor, old.address):
        raise Conflict(f"the grain {successor.hex()} is an earlier version of this one")
    versions.link(txn, old, successor, txn.time_ms)
    worth.follow(txn, old, successor, payload)
    return successor


def check_current(grain: Held) -> None:
    if grain.record.superseded_by:
        winner = grain.record.superseded_by.hex()
        cause = f"the grain {grain.address.hex()} is already superseded by {winner}"
        raise Conflict(cause, metadata={"winner": winner})


def check_successor(txn: Transaction, old: Held, new: Payload) -> bool:
    """Tells whether it took the successor's justification."""
    _check_unsealed(old)
    justification = (fields.text(new, "supersession_justification") or "").strip()
    justified = protection.check(txn, old, bool(justification), new)
    pool.check_holder(txn, old, new)
    lifecycles.check(txn, old, new)
    policy = policies.own(old)
    if old.record.basis and policy and policy.mode_at(txn.time_ms) == "consent_cascade":
        basis = fields.as_address(new.get(versions.BASIS))
        rests = basis == old.record.basis or (basis and txn.standing(basis))
        same = (policy.terms, policy.terms | {"mode": "consent_cascade"})  # once a hold is lifted
        if not rests or new.get(policies.KEY) not in same:
            cause = "a consent_cascade grain keeps its policy, and a consent to rest on"
            raise protection.denied(cause, old.address)
    return justified


def _check_unsealed(grain: Held) -> None:
    if grain.record.seal:
        cause = f"the grain {grain.address.hex()} is the store's own record of what happened"
        raise protection.denied(cause, grain.address)


def is_in_open_ballot(txn: Transaction, grain: Held) -> bool:
    if grain.record.seal is not Seal.BALLOT:
        return False
    places = [grain.address, *fields.addresses(grain.payload, "derived_from")[:1]]
    tally = next(filter(None, (txn.get(txn.prefix + keys.BALLOT + a) for a in places)), None)
    return bool(tally and not records.decode_tally(tally).outcome)


def forget(txn: Transaction, grain: Held, justification: str = "") -> None:
    if is_in_open_ballot(txn, grain):
        cause = f"the grain {grain.address.hex()} is part of a ballot that is still open"
        raise protection.denied(cause, grain.address)
    if grants := standings.withdrawn_by(txn, grain):
        cause = f"a withdrawal stays as long as its consent, {grants[0].address.hex()}"
        raise protection.denied(cause, grain.address)
    justified = protection.check(txn, grain, bool(justification.strip()))
    protection.check_retention(grain, txn.time_ms)
    versions.remove(txn, grain)
    if justified:
        _notice(txn, "forgotten", grain, justification)


def verify(txn: Transaction, grain: Held, status: str, justification: str = "") -> None:
    before = grain.record.verification_status or UNVERIFIED
    if status == before:
        return
    justified = False
    if (before, status) != (UNVERIFIED, "verified"):
        _check_unsealed(grain)
        justified = protection.check(txn, grain, bool(justification.strip()))
    txn.set_verification(grain.address, status)
    if justified:
        _notice(txn, status, grain, justification)


def set_verification(txn: Transaction, call: governance.SetVerification) -> None:
    verify(txn, visible(txn, bytes.fromhex(call.hash)), call.status, call.justification)


def lift_hold(txn: Transaction, call: governance.LiftHold) -> str:
    act_as(txn, "", "actor")
    grain = links.require(txn, bytes.fromhex(call.hash))
    kept = protection.kept(txn, txn.state, [grain], txn.time_ms)
    if not kept:
        raise Conflict(f"no hold or retention policy keeps the grain {call.hash}")
    if kept[0].by != call.hash and not protection.is_retained(grain, txn.time_ms):
        raise Conflict(f"the hold is that of the grain {kept[0].by}; lift it there")
    notice = _notice(txn, "hold_lifted", grain, call.reason)
    txn.lift(grain.address, notice)
    return notice.hex()


def _notice(txn: Transaction, what: str, grain: Held, reason: str) -> bytes:
    """The journal holds no content, so a reason is kept as a grain."""
    told = {"content": reason, "relation": f"grainmesh:{what}", "object": grain.address.hex()}
    return versions.record(txn, "event", told | {"author_did": txn.actor or None}, Seal.NOTICE)
