"""What those policies allow. Every way to supersede, contest or remove a grain asks here."""

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain

from grainmesh_api.codec import created_ms
from grainmesh_api.errors import Denied
from grainmesh_api.governance import Kept
from grainmesh_api.payload import Payload
from grainmesh_node.rules import fields, policies, standings
from grainmesh_node.rules.fields import KEY
from grainmesh_node.rules.links import Held
from grainmesh_node.rules.policies import Policy
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage.namespace import NamespaceKeys
from grainmesh_node.storage.records import NamespaceState

_FREE = ("open", "consent_cascade")
_OF_A_TRANSITION = {
    KEY[name]
    for name in (
        *("goal_state", "state_reason", "satisfaction_evidence", "progress", "output_grain"),
        *("task_status", "assigned_agent", "delegate_to", "delegate_from"),
        *("created_at", "derived_from", "author_did", "supersession_justification"),
    )
}


def denied(cause: str, holder: bytes) -> Denied:
    return Denied(cause, reason="ERR_INVALIDATION_DENIED", metadata={"policy_of": holder.hex()})


def check(txn: Transaction, grain: Held, justified: bool, successor: Payload | None = None) -> bool:
    """Raises unless the caller may end the grain's standing. Tells if it took the justification."""
    bound = policies.binding(txn, txn.state, grain)
    if successor:
        bound = chain(bound, policies.above(txn, txn.state, successor))
    waived = grain.payload.get(policies.KEY) if _is_allowed_transition(grain, successor) else None
    needed = False
    for policy in bound:
        mode = policy.mode_at(txn.time_ms)
        if mode in _FREE or (policy.terms == waived and mode != "hold"):
            continue
        if obstacle := _obstacle(txn, policy, mode, justified):
            whose = "its" if policy.holder == grain.address else f"{policy.holder.hex()}'s"
            cause = f"the grain {grain.address.hex()} is protected by {whose} policy: {obstacle}"
            raise denied(cause, policy.holder)
        needed |= mode == "soft_locked"
    return needed


def _obstacle(txn: Transaction, policy: Policy, mode: str, justified: bool) -> str | None:
    if mode == "soft_locked":
        return None if justified else "it is soft-locked, so give a justification"
    if mode == "delegated":
        allowed = not policy.authorized.isdisjoint([txn.actor, *txn.approvers])
        return None if allowed else "only the identities that it lists may change it"
    if mode == "quorum":
        met = len(policy.authorized.intersection(txn.approvers)) >= policy.threshold
        need = f"a ballot must carry the change, and {policy.threshold} of its voters agree"
        return None if met else need
    if mode == "hold":
        return "it is on hold until an administrator lifts that"
    until_s = policy.terms.get("locked_until") if policy.terms.get("mode") == "timed" else None
    waits = type(until_s) is int and until_s * 1000 > txn.time_ms
    return f"it is locked until epoch second {until_s}" if waits else "it is locked"


def _is_allowed_transition(goal: Held, successor: Payload | None) -> bool:
    """Anything else that changed, the policy above all, would launder the goal."""
    if successor is None or goal.code != fields.GOAL:
        return False
    old = goal.payload
    changed = {key for key in old.keys() | successor.keys() if old.get(key) != successor.get(key)}
    reached = [successor.get(key) for key in changed & {KEY["goal_state"], KEY["task_status"]}]
    allowed = fields.listed(old, "allowed_transitions")
    return changed <= _OF_A_TRANSITION and any(state in allowed for state in reached)


def is_free(txn: Transaction, grain: Held, walked: policies.Lineages | None = None) -> bool:
    bound = policies.binding(txn, txn.state, grain, walked)
    return all(policy.mode_at(txn.time_ms) in _FREE for policy in bound)


def newest_first(grains: Iterable[Held]) -> list[Held]:
    """In this order, one walk along a chain serves all of its versions."""
    return sorted(grains, key=lambda grain: -grain.seq)


def kept(
    space: NamespaceKeys, state: NamespaceState, grains: Iterable[Held], time_ms: int
) -> list[Kept]:
    """Those that a hold or a retention policy keeps from an erasure, which no other policy does."""
    walked: policies.Lineages = {}

    def obstacles(grain: Held) -> Iterator[Kept]:
        # A withdrawal stays as long as its grant, or a restored export would revive that.
        for source in (grain, *standings.withdrawn_by(space, grain)):
            for policy in policies.binding(space, state, source, walked):
                if policy.holds:
                    yield Kept(grain.address.hex(), "hold", policy.holder.hex())
            if is_retained(source, time_ms):
                yield Kept(grain.address.hex(), "retention", source.address.hex())

    return [first for grain in newest_first(grains) if (first := next(obstacles(grain), None))]


def is_retained(grain: Held, time_ms: int) -> bool:
    terms = grain.payload.get(KEY["retention_policy"])
    if terms is None or grain.record.lifted:
        return False
    years = terms.get("minimum_retention_years", 0) if type(terms) is dict else None
    if years is None or type(years) not in (int, float) or terms.get("deletion_requires"):
        return True
    made, now = (
        datetime.fromtimestamp(ms // 1000, UTC).timetuple()[:6]
        for ms in (created_ms(grain.record.blob, grain.payload), time_ms)
    )
    return years > 0 and now < (made[0] + math.ceil(years), *made[1:])


def check_retention(grain: Held, time_ms: int) -> None:
    if is_retained(grain, time_ms):
        cause = f"the grain {grain.address.hex()} must be kept, by its retention policy"
        raise denied(cause, grain.address)
