"""From a reply message to a JSON object, by its descriptor. Every key is always there."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from grainmesh_api import documents, messages, typed
from grainmesh_api.json_values import to_json, write_bytes
from grainmesh_router.gateway.requests import map_values_of, names_of

# Grains are asked for as blobs, and each tells its own namespace and created_at.
_LEFT_OUT = {("NewGrain", "grain"), ("Hit", "namespace"), ("Hit", "created_ms")}


class Asked(NamedTuple):
    namespace: str
    with_blobs: bool


Write = Callable[[Any, Asked], Any]


def fields_of(descriptor: Any) -> list[Any]:
    return [field for field in descriptor.fields if (descriptor.name, field.name) not in _LEFT_OUT]


def is_nullable(field: Any) -> bool:
    return bool(field.has_presence or field.name == "vector")


def is_explanation(field: Any) -> bool:
    return bool(field.message_type and field.message_type.name == "ScorePart")


def document_of(message: Any, asked: Asked) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for name, has_presence, write in _plan(message.DESCRIPTOR):
        if has_presence and not message.HasField(name):
            document[name] = None
        elif write:
            document[name] = write(getattr(message, name), asked)
        else:
            document[name] = getattr(message, name)
    return document


@cache
def _plan(descriptor: Any) -> list[tuple[str, bool, Write | None]]:
    return [(field.name, field.has_presence, _writer(field)) for field in fields_of(descriptor)]


def _writer(field: Any) -> Write | None:
    """None for a value that JSON takes as it is."""
    if values := map_values_of(field):
        if values.message_type and values.message_type.name == "Value":
            return lambda entries, _: to_json(typed.read_map(entries))
        each = _of_one(values) or (lambda value, _: value)
        return lambda entries, asked: {key: each(entries[key], asked) for key in sorted(entries)}
    if is_explanation(field):
        return lambda parts, _: {part.name: part.value for part in parts} if parts else {}
    if field.name == "vector":
        return lambda floats, _: list(floats) or None
    one = _of_one(field)
    if not field.is_repeated:
        return one
    if one is None:
        return lambda items, _: list(items)
    return lambda items, asked: [one(item, asked) for item in items] if items else []


def _of_one(field: Any) -> Write | None:
    if field.message_type:
        return _OWN_FORMS.get(field.message_type.name, document_of)
    if field.enum_type:
        names = {number: name for name, number in names_of(field.enum_type).items()}
        return lambda number, _: names[number]
    return (lambda data, _: write_bytes(data)) if field.type == field.TYPE_BYTES else None


def _grain(stored: Any, asked: Asked) -> dict[str, Any]:
    grain = messages.read_stored(stored, asked.namespace)
    if not grain.blob:  # it has been forgotten, or the reply is full
        return {"hash": grain.hash, "namespace": grain.namespace}
    document = documents.of_grain(grain)
    document["fields"] = to_json(document["fields"])
    if asked.with_blobs:
        document["blob"] = write_bytes(grain.blob)
    return document


def _hit(hit: Any, asked: Asked) -> dict[str, Any]:
    return document_of(hit, Asked(hit.namespace, asked.with_blobs) if hit.namespace else asked)


_OWN_FORMS: dict[str, Write] = {
    "StoredGrain": _grain,
    "Hit": _hit,
    "Value": lambda value, _: to_json(typed.read_value(value)),
}
