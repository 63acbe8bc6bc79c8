"""What each method needs of its caller, as its option in the .proto files says, and the check."""

from typing import Any, NamedTuple

from grainmesh_api import channel, messages, routing
from grainmesh_api.errors import Denied
from grainmesh_api.v1 import options_pb2 as options
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.values import DEFAULT_NAMESPACE, check_namespace
from grainmesh_node.access.keyring import Caller

_NAMESPACE, _NAMESPACES = 1, 14


class Needs(NamedTuple):
    verbs: frozenset[str]
    any_of: frozenset[str]
    scope: int
    several: bool  # its request may name several namespaces


def declared(method: Any) -> Needs | None:
    """None unless the method says what it needs, in a way that `check` can go by."""
    if not method.GetOptions().HasExtension(options.needs):
        return None
    given = method.GetOptions().Extensions[options.needs]
    names = {field.number: field.name for field in method.input_type.fields}
    if given.scope == options.SCOPE_UNSPECIFIED and names.get(_NAMESPACE) != "namespace":
        return None
    if not (given.verbs or given.any_of or given.scope in (options.SCOPE_OWN, options.SCOPE_PARTS)):
        return None
    several = names.get(_NAMESPACES) == "namespaces"
    return Needs(frozenset(given.verbs), frozenset(given.any_of), given.scope, several)


NEEDS = {
    method.name: needs
    for service in channel.SERVICES
    for method in service.methods
    if (needs := declared(method))
}
OF_THE_CLUSTER = {name for name, needs in NEEDS.items() if needs.scope == options.SCOPE_CLUSTER}


def check_verbs(caller: Caller, method: str) -> Needs:
    needs = NEEDS.get(method)
    if needs is None:
        raise Denied(f"{method!r:.80} does not say what it needs, so nobody may call it")
    if not needs.verbs <= caller.verbs:
        raise _lacks(method, " and ".join(sorted(needs.verbs - caller.verbs)))
    if needs.any_of and needs.any_of.isdisjoint(caller.verbs):
        raise _lacks(method, " or ".join(sorted(needs.any_of)))
    return needs


def check(caller: Caller, method: str, request: bytes) -> list[str]:
    """Raises unless the caller may make the call. Returns the namespaces that it is about."""
    needs = check_verbs(caller, method)
    if needs.scope == options.SCOPE_UNSPECIFIED:
        namespaces = _named(needs, method, request)
        for namespace in namespaces:
            if not caller.reaches(namespace):
                cause = f"the token does not reach the namespace {namespace!r}"
                raise Denied(cause, reason="ERR_SCOPE")
        return namespaces
    if needs.scope not in (options.SCOPE_OWN, options.SCOPE_PARTS) and not caller.reaches_all:
        raise Denied(f"{method} needs a token for all namespaces", reason="ERR_SCOPE")
    return []


def _named(needs: Needs, method: str, request: bytes) -> list[str]:
    routed = messages.parse(pb.Routed, request)
    # Any request can be sent with a field 14, which the method itself would then ignore.
    if not (needs.several and routed.namespaces):
        return [routing.namespace_of(method, request, routed)]
    beside = [] if routed.namespace in ("", DEFAULT_NAMESPACE) else [routed.namespace]
    return list(dict.fromkeys(map(check_namespace, [*beside, *routed.namespaces])))


def _lacks(method: str, verbs: str) -> Denied:
    return Denied(f"{method} needs a token with the verb {verbs}", reason="ERR_VERB")
