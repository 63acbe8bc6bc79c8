"""CAL's names for types and fields, and how to read a field from a row of a result."""

from collections.abc import Callable
from typing import Any, NamedTuple

from grainmesh_api.calls import Hit
from grainmesh_api.codec import created_ms
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.filters import Condition
from grainmesh_api.grain import shared_payload
from grainmesh_api.primitives import HOMES
from grainmesh_api.schema import COMMON, TYPES, GrainType, Shape
from grainmesh_node.cal.syntax import Mistake, Node, closest, did_you_mean, quoted
from grainmesh_node.query.conditions import ATTRIBUTES, compile_condition


def plural(name: str) -> str:
    return (
        name + "es" if name.endswith("s") else name[:-1] + "ies" if name[-1] == "y" else name + "s"
    )


TYPES_BY_PLURAL = {plural(name): kind for name, kind in TYPES.items()}
PRIMITIVES_BY_PLURAL = {plural(name): name for name in HOMES if name not in TYPES}

ALIASES = {
    "time": "created_at",
    "expires_at": "valid_to",
    "reasoning_type": "inference_method",
    "grantor_did": "subject_did",
    "purpose": "purposes",
    "observer": "observer_id",
    "tool": "tool_name",
    "phase": "action_phase",
    "state": "goal_state",
}
PROFILES = {
    "hc": "healthcare",
    "legal": "legal",
    "fin": "finance",
    "rob": "robotics",
    "sci": "science",
    "con": "consumer",
    "int": "integration",
}
COMPUTED = ("query", "score", "contradicted")

_USUAL = "subject, relation, object, confidence, importance, tags, time, user_id, session_id"


class Column(NamedTuple):
    name: str  # as the query has it
    field: str
    read: Callable[[Any], Any]


def kind_or_primitive(at: Node) -> tuple[GrainType | None, str | None]:
    if at.word in TYPES_BY_PLURAL or at.word in PRIMITIVES_BY_PLURAL:
        return TYPES_BY_PLURAL.get(at.word), PRIMITIVES_BY_PLURAL.get(at.word)
    renamed = [k.name for k in TYPES.values() if k.former_name in (at.word, at.word[:-1])]
    choices = [*TYPES_BY_PLURAL, *PRIMITIVES_BY_PLURAL]
    advice = did_you_mean(plural(renamed[0]) if renamed else at.text, choices)
    raise Mistake(at, "CAL-E003", f"unknown grain type {quoted(at.text)}", advice)


def name_of(at: Node) -> str:
    """Only the names of a user's own keys have a case."""
    head, dot, below = at.text.partition(".")
    if ":" in head or head.startswith("x_"):
        return at.text
    return head.lower() + dot + below


def paths_of(name: str) -> list[str]:
    """The fields of a filter that a name stands for. A profile's field may be in either place."""
    if name.partition(":")[0] in PROFILES and ":" in name:
        return [f"context.{name}", f"extra.{name}"]
    return [f"extra.{name}" if name.startswith("x_") else ALIASES.get(name, name)]


def check_field(at: Node, path: str, kind: GrainType | None) -> None:
    try:
        compile_condition(Condition(path, "exists", True), kind)
    except InvalidArgument as error:
        raise _unknown(at, path.partition(".")[0], kind, error) from None


def _unknown(at: Node, head: str, kind: GrainType | None, error: InvalidArgument) -> Mistake:
    kinds = [kind] if kind else list(TYPES.values())
    valid = [*dict.fromkeys(name for kind in kinds for name in kind.fields)]
    if head in valid:
        return Mistake(at, "CAL-E004", error.cause, "DESCRIBE fields lists the fields.")
    if head in COMPUTED:
        cause = f"{head} cannot stand here"
        return Mistake(at, "CAL-E021", cause, "Use it in WHERE, joined to the rest by AND.")
    owners = [other.name for other in TYPES.values() if head in other.fields]
    close = None if owners else closest(head, [*valid, *ATTRIBUTES, *ALIASES, *COMPUTED])
    advice = f"Did you mean {close}? " if close else ""
    if owners:
        advice = f"It is a field of {' and '.join(map(plural, owners))}. "
    if kind:
        own = [name for name in kind.fields if name not in COMMON.fields]
        advice += f"The fields are {', '.join([_USUAL, *own])} and more. "
    advice += f"DESCRIBE fields lists all; one of your own is written extra.{at.text[:40]}."
    owner = f"{plural(kind.name)} have no field" if kind else "no type has the field"
    return Mistake(at, "CAL-E060" if owners else "CAL-E004", f"{owner} {quoted(at.text)}", advice)


def column(at: Node, kind: GrainType | None) -> Column:
    name = name_of(at)
    if name == "score":
        return Column(name, name, lambda hit: hit.score)
    if name == "consent_action":
        check_field(at, "is_withdrawal", kind)
        return Column(name, name, _consent_action)
    for path in paths_of(name):
        check_field(at, path, kind)
    return column_named(name)


def column_named(name: str) -> Column:
    paths = paths_of(name)
    readers = [_reader(path) for path in paths]
    if len(readers) == 1:
        return Column(name, paths[0], readers[0])
    first, second = readers
    return Column(name, name, lambda hit: second(hit) if (v := first(hit)) is None else v)


def _consent_action(hit: Hit) -> str | None:
    if hit.grain.type != "consent":
        return None
    return "withdraw" if hit.grain.fields.get("is_withdrawal") else "grant"


def _reader(path: str) -> Callable[[Hit], Any]:
    if path in ATTRIBUTES:
        return lambda hit: getattr(hit.grain, path)
    if path == "created_at":
        return lambda hit: created_ms(hit.grain.blob, shared_payload(hit.grain))
    head, *below = path.split(".")
    common = COMMON.accepted.get(head)
    if common and not below and common.kind in ("text", "number") and not common.repeated:
        key = common.key
        return lambda hit: _own(hit, shared_payload(hit.grain).get(key), head)
    keys = _keys_of([common.name if common else head, *below])
    return lambda hit: _at(hit.grain.fields, keys)


def _keys_of(path: list[str]) -> list[str]:
    """Without the "extra" that leads out of the declared fields. Within a map it is a key."""
    shapes: list[Shape] = [*TYPES.values()]
    for place, key in enumerate(path[:-1]):
        if shapes and key == "extra":
            return path[:place] + path[place + 1 :]
        declared = (shape.fields[key] for shape in shapes if key in shape.fields)
        shapes = [field.shape for field in declared if field.shape]
    return path


def _own(hit: Hit, value: Any, name: str) -> Any:
    """The payload is the cache's, and a foreign blob may have a list or a map in any field."""
    return hit.grain.fields.get(name) if type(value) in (list, dict) else value


def _at(value: Any, keys: list[str]) -> Any:
    if not keys:
        return value
    if type(value) is list:
        return [found for item in value if (found := _at(item, keys)) is not None] or None
    return _at(value.get(keys[0]), keys[1:]) if type(value) is dict else None
