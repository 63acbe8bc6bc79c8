"""Free-form values in JSON, which has no bytes: they are written `{"$bytes": "<base64>"}`.

A map that would be mistaken for such a wrapper is itself wrapped, as `{"$map": {...}}`.
"""

import base64
from typing import Any

from grainmesh_api import limits
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.values import wrong_kind

BYTES, MAP = "$bytes", "$map"

_SPECIAL = frozenset((bytes, list, dict))


def to_json(value: Any) -> Any:
    """Of a canonical value, with which the result may share parts."""
    kind = type(value)
    if kind is dict:
        if not _SPECIAL.isdisjoint(map(type, value.values())):
            value = {key: to_json(item) for key, item in value.items()}
        return {MAP: value} if len(value) == 1 and (BYTES in value or MAP in value) else value
    if kind is list:
        return value if _SPECIAL.isdisjoint(map(type, value)) else list(map(to_json, value))
    return {BYTES: write_bytes(value)} if kind is bytes else value


def from_json(value: Any, depth: int = 0) -> Any:
    """The value that parsed JSON stands for."""
    kind = type(value)
    if kind is dict and len(value) == 1:
        if BYTES in value:
            return read_bytes(value[BYTES])
        if MAP in value and type(value := value[MAP]) is not dict:
            raise wrong_kind("a map", value).within(MAP)
    if kind not in _SPECIAL or _SPECIAL.isdisjoint(
        map(type, value.values() if kind is dict else value)
    ):
        return value
    if depth > 3 * limits.MAX_DEPTH:  # a filter and the value in it both nest
        raise limits.too_deep()
    if kind is list:
        return [from_json(item, depth + 1) for item in value]
    return {key: from_json(item, depth + 1) for key, item in value.items()}


def write_bytes(data: bytes) -> str:
    return base64.b64encode(data).decode()


def read_bytes(text: Any) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except TypeError, ValueError:
        raise InvalidArgument("bytes must be written as base64 text") from None
