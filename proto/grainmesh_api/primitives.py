"""The ten primitives, and the hyperedge: what a grain is to the agent that remembers it.

Each lives in one grain type. A grain's `primitive` field names it, and a grain without that field
is the natural primitive of its type.
"""

import unicodedata
from typing import Any, Literal, NamedTuple

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.payload import Payload
from grainmesh_api.schema import TYPES, suggest

Primitive = Literal[
    "fact",
    "decision",
    "episode",
    "entity",
    "strategy",
    "workflow",
    "skill",
    "task",
    "event",
    "reasoning",
    "hyperedge",
]

MARK, ALIASES = "primitive", "entity_aliases"  # as keys of a payload

HOMES: dict[Primitive, str] = {
    "fact": "belief",
    "decision": "belief",
    "episode": "event",
    "entity": "belief",
    "strategy": "workflow",
    "workflow": "workflow",
    "skill": "action",
    "task": "goal",
    "event": "event",
    "reasoning": "reasoning",
    "hyperedge": "belief",
}
NATURAL: dict[int, Primitive] = {
    TYPES["belief"].code: "fact",
    TYPES["event"].code: "event",
    TYPES["workflow"].code: "workflow",
    TYPES["observation"].code: "event",
    TYPES["goal"].code: "task",
    TYPES["reasoning"].code: "reasoning",
    TYPES["consensus"].code: "decision",
}
MARKED: dict[int, list[Primitive]] = {
    kind.code: [p for p, home in HOMES.items() if home == name and p != NATURAL.get(kind.code)]
    for name, kind in TYPES.items()
}
"""By type byte, the primitives that only a mark gives."""

MAX_ALIASES = 100
MIN_MEMBERS, MAX_MEMBERS = 3, 100


class Hint(NamedTuple):
    """A hyperedge that a hit is a member of."""

    hyperedge: str
    label: str
    members: list[str]  # the addresses of the others' current versions, in order


def primitive_of(code: int, payload: Payload) -> Primitive | None:
    """A foreign blob may have a mark that means nothing for its type, or a list of marks."""
    if MARK in payload:
        marks = _texts(payload[MARK])
        for primitive in MARKED.get(code, ()):
            if primitive in marks:
                return primitive
    return NATURAL.get(code)


def primitive_named(name: Any, field: str = "primitive") -> Primitive:
    for primitive in HOMES:
        if primitive == name:
            return primitive
    cause = f"unknown primitive {name!r:.80}{suggest(str(name), HOMES)}"
    raise InvalidArgument(f"{cause}; the primitives are {', '.join(HOMES)}", field=field)


def _texts(value: Any) -> list[str]:
    return [item for item in (value if type(value) is list else [value]) if type(item) is str]


def folded(name: str) -> str:
    """Equal for names that differ only in case, width or spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def names_of(entity: Payload) -> list[str]:
    """An entity's name, and then its aliases."""
    name = entity.get("s")
    return [name, *_texts(entity.get(ALIASES))[:MAX_ALIASES]] if type(name) is str else []


def members_of(hyperedge: Payload) -> list[str]:
    """Its links that have no relation_type."""
    links = hyperedge.get("rt")
    plain = [x for x in links if type(x) is dict and "rl" not in x] if type(links) is list else []
    return _texts([link.get("h") for link in plain])
