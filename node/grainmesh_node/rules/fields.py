"""Reads the fields that rules go by. A foreign blob may hold any kind of value in any of them."""

from typing import Any

from grainmesh_api.limits import MAX_LISTED
from grainmesh_api.payload import Payload
from grainmesh_api.schema import TYPES

ACTION, GOAL, CONSENT = (TYPES[name].code for name in ("action", "goal", "consent"))

KEY = {
    name: field.key
    for kind in ("belief", "action", "goal", "consent", "reasoning")
    for name, field in TYPES[kind].fields.items()
}
INDEX = {
    name: kind.indexes[field.key][0]
    for kind in TYPES.values()
    for name, field in kind.fields.items()
    if field.key in kind.indexes
}


def text(payload: Payload, name: str) -> str | None:
    value = payload.get(KEY[name])
    return value if type(value) is str else None


def number(payload: Payload, name: str) -> int | None:
    value = payload.get(KEY[name])
    return int(value) if type(value) in (int, float) else None  # type: ignore[arg-type]


def listed(payload: Payload, name: str) -> list[Any]:
    value = payload.get(KEY[name])
    return value if type(value) is list else [] if value is None else [value]


def as_address(value: object) -> bytes | None:
    if type(value) is str and len(value) == 64 and not value.strip("0123456789abcdef"):
        return bytes.fromhex(value)
    return None


def addresses(payload: Payload, name: str) -> list[bytes]:
    return [address for value in listed(payload, name) if (address := as_address(value))]


def causes(payload: Payload) -> list[bytes]:
    """The grains that an action was because of."""
    links = (link for link in listed(payload, "related_to")[:MAX_LISTED] if type(link) is dict)
    causal = (as_address(link.get("h")) for link in links if link.get("rl") == "causal")
    return [*filter(None, causal)]
