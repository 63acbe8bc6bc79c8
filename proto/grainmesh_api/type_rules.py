"""The rules of a grain type that span several fields, which an option on one field cannot say."""

import graphlib
from collections.abc import Callable
from typing import Any

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.payload import Payload, check_field, expand, expand_value, require
from grainmesh_api.schema import GrainType


def check_type_rules(kind: GrainType, payload: Payload) -> None:
    if rule := _RULES.get(kind.name):
        rule(kind, payload)


def _get(kind: GrainType, payload: Payload, name: str) -> Any:
    return payload.get(kind.fields[name].key)


def _event(kind: GrainType, payload: Payload) -> None:
    if _get(kind, payload, "content") or _get(kind, payload, "content_blocks"):
        return
    if not all(_get(kind, payload, name) for name in ("subject", "relation", "object")):
        unless = ", unless it has content_blocks or a subject, relation and object"
        require(kind, payload, "content", unless)


def _action(kind: GrainType, payload: Payload) -> None:
    is_result = _get(kind, payload, "action_phase") == "result"
    if not is_result and _get(kind, payload, "execution_mode") != "code_exec":
        require(kind, payload, "tool_name", ", except in the result phase and for code_exec")


def _consent(kind: GrainType, payload: Payload) -> None:
    if _get(kind, payload, "is_withdrawal"):
        require(kind, payload, "prior_consent", " when is_withdrawal is true")


def _workflow(kind: GrainType, payload: Payload) -> None:
    if not _get(kind, payload, "steps"):
        require(kind, payload, "nodes", ", unless it has steps")
    fields = expand(kind, payload)
    for name in ("nodes", "steps", "edges", "bindings", "retries"):
        # A new version carries fields over from a foreign blob, in which they may be of any kind.
        if name in fields:
            field = kind.fields[name]
            try:
                fields[name] = expand_value(field, check_field(field, fields[name]))
            except InvalidArgument as error:
                raise error.within(name) from None
    nodes: set[str] = set()
    for node in fields.get("nodes", ()):
        if node in nodes:
            raise InvalidArgument(f"names {node!r:.80} twice", field="nodes")
        nodes.add(node)
    _check_graph(nodes or set(fields["steps"]), fields)


def _check_graph(nodes: set[str], fields: dict[str, Any]) -> None:
    edges, retries = fields.get("edges", []), fields.get("retries", {})
    mentions = [
        *((f"edges[{i}].{end}", e[end]) for i, e in enumerate(edges) for end in ("src", "dst")),
        *((name, node) for name in ("bindings", "retries") for node in fields.get(name, ())),
    ]
    for field, node in mentions:
        if node not in nodes:
            raise InvalidArgument(f"{node!r:.80} is not one of the nodes", field=field)
    if not all(type(count) is int and count >= 0 for count in retries.values()):
        raise InvalidArgument("must give each node a whole number, 0 or more", field="retries")

    unbounded: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for edge in edges:
        if "max_cycles" not in edge and edge["dst"] not in retries:
            unbounded.add(edge["dst"], edge["src"])
    try:
        unbounded.prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(error.args[1])
        cause = f"the cycle {cycle:.200} needs max_cycles on an edge or retries on a node"
        raise InvalidArgument(cause, field="edges") from None


_RULES: dict[str, Callable[[GrainType, Payload], None]] = {
    "event": _event,
    "action": _action,
    "consent": _consent,
    "workflow": _workflow,
}
