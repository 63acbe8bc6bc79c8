"""The rules of a grain type that span several fields, which an option on one field cannot say."""

import graphlib
from collections.abc import Callable
from typing import Any

from grainmesh_api import limits, primitives
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.payload import Payload, check_field, expand, expand_value, require
from grainmesh_api.schema import GrainType
from grainmesh_api.values import check_address


def check_type_rules(kind: GrainType, payload: Payload) -> None:
    if rule := _RULES.get(kind.name):
        rule(kind, payload)
    if primitives.MARK in payload:
        _marked(kind, payload)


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
    for name in ("nodes", "steps", "edges", "bindings", "retries", "workflow_checkpoints"):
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
        *(
            (name, node)
            for name in ("bindings", "retries", "workflow_checkpoints")
            for node in fields.get(name, ())
        ),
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


def _marked(kind: GrainType, payload: Payload) -> None:
    primitive = primitives.primitive_named(payload[primitives.MARK])
    if primitives.primitive_of(kind.code, payload) != primitive:
        cause = f"{primitive} is for grains of type {primitives.HOMES[primitive]}, not {kind.name}"
        raise InvalidArgument(cause, field="primitive")
    if rule := _OF_PRIMITIVES.get(primitive):
        rule(kind, payload)


def _entity(kind: GrainType, payload: Payload) -> None:
    aliases = _get(kind, payload, "entity_aliases")
    if type(aliases) is list and len(aliases) > primitives.MAX_ALIASES:
        raise limits.exceeded("an entity has at most 100 aliases", "entity_aliases")
    for position, name in enumerate(primitives.names_of(payload)):
        field = f"entity_aliases[{position - 1}]" if position else "subject"
        if len(name.encode()) > limits.MAX_NAME_BYTES:
            raise limits.exceeded("is longer than the limit of 256 bytes for a name", field)
        if not name.strip():
            raise InvalidArgument("must not be blank", reason="ERR_EMPTY", field=field)


def _episode(kind: GrainType, payload: Payload) -> None:
    start, end = (_get(kind, payload, name) for name in ("timestamp_ms", "episode_end"))
    if type(start) is int and type(end) is int and end < start:
        raise InvalidArgument("is before the start", reason="ERR_RANGE", field="episode_end")


def _strategy(kind: GrainType, payload: Payload) -> None:
    require(kind, payload, "trigger", " as a strategy")


def _skill(kind: GrainType, payload: Payload) -> None:
    if _get(kind, payload, "action_phase") != "definition":
        raise InvalidArgument('must be "definition" for a skill', field="action_phase")
    if _get(kind, payload, "action_status"):
        raise InvalidArgument("a skill is not an action record", field="action_status")


def _hyperedge(_kind: GrainType, payload: Payload) -> None:
    members = primitives.members_of(payload)
    if not primitives.MIN_MEMBERS <= len(set(members)) == len(members) <= primitives.MAX_MEMBERS:
        cause = "a hyperedge has 3 to 100 members, each once, as links without a relation_type"
        raise InvalidArgument(cause, reason="ERR_RANGE", field="related_to")
    for member in members:
        check_address(member, "related_to")


_OF_PRIMITIVES: dict[str, Callable[[GrainType, Payload], None]] = {
    "entity": _entity,
    "episode": _episode,
    "strategy": _strategy,
    "skill": _skill,
    "hyperedge": _hyperedge,
}
_RULES: dict[str, Callable[[GrainType, Payload], None]] = {
    "event": _event,
    "action": _action,
    "consent": _consent,
    "workflow": _workflow,
}
