"""Refuses every call that could end in a grain's removal, unless erasure is switched on.

All that it reads to decide is immutable, so no other writer can change the answer.
"""

from collections.abc import Mapping
from typing import Any

from grainmesh import fleet as ballots
from grainmesh import operations
from grainmesh.operations import Steps
from grainmesh_api import calls, fleet, primitive_calls
from grainmesh_api.errors import Denied
from grainmesh_api.grain import Grain
from grainmesh_api.schema import TYPES

_CASCADE = "consent_cascade"
_CONSENT = TYPES["consent"]
_CREATING = (fleet.PlanAction, fleet.CreateTask, primitive_calls.AddHyperedge)
_MOVING = (fleet.MoveAction, fleet.MoveTask, primitive_calls.Promote)
_HARMLESS = (calls.Read, fleet.ClaimTask, fleet.RenewLease, primitive_calls.GiveFeedback)


def refusal(what: str) -> Denied:
    cause = f"{what} can erase memories, and erasure is off. Supersede what is wrong instead, "
    cause += "or ask the user to start the server with --allow-erasure"
    return Denied(cause, reason="ERR_ERASURE_OFF")


def check(call: calls.Call[Any]) -> Steps[None]:
    """A kind of call that is not named here is refused."""
    if isinstance(call, calls.Add):
        for blob in (draft.blob for draft in call.drafts):
            if blob[2] == _CONSENT.code or _CASCADE.encode() in blob:
                grain = Grain("", call.namespace, blob, 0)
                _check_new(grain.type, grain.fields)
    elif isinstance(call, calls.Supersede):
        yield from _check_version(call.namespace, call.address.hex(), call.changes)
    elif isinstance(call, _CREATING):
        _check_policy(call.fields)
    elif isinstance(call, _MOVING):
        _check_changes(call.fields)
    elif isinstance(call, fleet.OpenBallot):
        if call.write:
            yield from _check_carried(call.namespace, call.write)
    elif isinstance(call, fleet.CastVote):
        if call.agree:
            ballot = yield from ballots.get_ballot(call.ballot, namespace=call.namespace)
            if ballot.proposal and (write := ballot.proposal.fields["context"].get("write")):
                yield from _check_carried(call.namespace, fleet.CarriedWrite(**write))
    elif not isinstance(call, _HARMLESS):
        raise refusal("this call")


def _check_carried(namespace: str, write: fleet.CarriedWrite) -> Steps[None]:
    if write.kind == "add":
        _check_new(write.type, write.fields)
    elif write.kind == "supersede":
        yield from _check_version(namespace, str(write.hash), write.fields)
    elif write.kind != "set_verification":
        raise refusal(f"a ballot that carries a {write.kind}")


def _check_new(type: str | None, fields: Mapping[str, Any]) -> None:
    if type == _CONSENT.name and fields.get("is_withdrawal"):
        raise refusal("withdrawing a consent")
    _check_policy(fields)


def _check_version(namespace: str, hash: str, changes: Mapping[str, Any]) -> Steps[None]:
    _check_changes(changes)
    (old,) = yield from operations.get_many([hash], namespace=namespace)
    if old and old.type == _CONSENT.name:
        raise refusal("changing a consent")


def _check_changes(changes: Mapping[str, Any]) -> None:
    if "processing_basis" in changes:
        raise refusal("changing the consent that a grain rests on")
    _check_policy(changes)


def _check_policy(fields: Mapping[str, Any]) -> None:
    policy = fields.get("invalidation_policy")
    if isinstance(policy, Mapping) and _CASCADE in policy.values():
        raise refusal(f"a {_CASCADE} policy")
