"""Puts a caller's identity and rights into a write, since apply may look nothing up."""

from hashlib import blake2b
from typing import Any

from grainmesh_api import calls, governance
from grainmesh_api.errors import Denied
from grainmesh_node.access.keyring import Caller
from grainmesh_node.state.grant import Grant

# These may add a record of what they did, and a full namespace must not stand in their way.
_NEVER_TOO_LARGE = (
    calls.Forget,
    governance.ForgetSubject,
    governance.DropNamespace,
    governance.LiftHold,
)


def grant_of(caller: Caller, call: calls.Write[Any]) -> Grant:
    if call.actor and call.actor != caller.principal:
        cause = f"is not the token's principal, {caller.principal}"
        raise Denied(cause, reason="ERR_IDENTITY", field="actor")
    grains = stored_bytes = 0
    if not isinstance(call, _NEVER_TOO_LARGE):
        grains, stored_bytes = caller.limits.grains, caller.limits.stored_bytes
        if shared := caller.keyring.has_quotas and caller.keyring.limits_of(call.namespace):
            grains = _tighter(grains, shared.grains)
            stored_bytes = _tighter(stored_bytes, shared.stored_bytes)
    erases, imports = "erase" in caller.verbs, "import" in caller.verbs
    version = caller.keyring.version
    return Grant(caller.id, version, caller.principal, erases, imports, grains, stored_bytes)


def _tighter(one: int, other: int) -> int:
    return min(one, other) or one or other


def own_request_id(caller: Caller, request_id: bytes) -> bytes:
    """Each principal has ids of its own, so none can replay another's outcome or use up its id."""
    mixed = blake2b(request_id + caller.principal.encode(), digest_size=10).digest()
    return request_id[:6] + mixed
