"""Between a grain's fields, by name, and its payload: the checked map with short keys."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.schema import STATUS, TYPE_KEY, Field, GrainType, Shape
from grainmesh_api.values import Canonicalizer, duplicate_key, epoch_ms, wrong_kind

Payload = dict[str, Any]

_STORE_KEPT = {*STATUS.fields, *STATUS.names}
_WANTED: dict[str, tuple[type, str]] = {
    "text": (str, "text"),
    "integer": (int, "a whole number"),
    "time": (int, "a time: whole epoch milliseconds, ISO 8601 text or a datetime"),
    "number": (float, "a number"),
    "flag": (bool, "true or false"),
    "map": (dict, "a map"),
    "struct": (dict, "a map"),
}


def compact(shape: Shape, fields: Mapping[str, Any]) -> Payload:
    """Checks each field and stores it under its short key. A null field stays, as None."""
    payload: Payload = {}
    accepted = shape.accepted
    canonical = None
    for name, value in fields.items():
        field = accepted.get(name)
        if field and (
            field.any_text and value.isascii()
            if type(value) is str
            else type(value) is int and value in field.integers
        ):
            payload[field.key] = value
            continue
        canonical = canonical or Canonicalizer()
        key = field.key if field else _undeclared_key(shape, canonical.key(name), value)
        try:
            if key in payload:
                raise duplicate_key()
            if field is None:
                payload[key] = canonical.value(value)
            elif value is None:
                payload[key] = None
            elif field.kind == "time" and isinstance(value, datetime):
                payload[key] = check_field(field, epoch_ms(value))
            else:
                payload[key] = check_field(field, canonical.value(value))
        except InvalidArgument as error:
            raise error.within(name[:80]) from None
    return payload


def _undeclared_key(shape: Shape, name: str, value: object) -> str:
    if name in shape.names:
        cause = f'is the short key of "{shape.names[name]}"; use that name, or another'
        raise InvalidArgument(cause, field=name)
    if not isinstance(shape, GrainType):
        return name
    if name in _STORE_KEPT and value is not None:
        raise InvalidArgument("is kept by the store, and a writer cannot set it", field=name)
    return TYPE_KEY if name == "type" else name


def check_field(field: Field, value: Any) -> Any:
    """The stored form of a declared field's canonical value."""
    if not field.repeated:
        return _check_item(field, value)
    if type(value) is not list:
        raise wrong_kind("a list", value)
    items: list[Any] = []
    try:
        for item in value:
            items.append(_check_item(field, item))
    except InvalidArgument as error:
        raise error.within(len(items)) from None
    return items


def coerce(field: Field, value: Any) -> Any:
    """One value in the field's own kind: 1 as 1.0 for a float, ISO text as milliseconds."""
    if field.kind == "any":
        return value
    wanted, description = _WANTED[field.kind]
    if type(value) is wanted:
        return value
    if wanted is float and type(value) is int:
        return float(value)
    if wanted is int and type(value) is float and value.is_integer():
        return int(value)
    if field.kind == "time" and type(value) is str:
        return epoch_ms(value)
    raise wrong_kind(description, value)


def _check_item(field: Field, value: Any) -> Any:
    value = coerce(field, value)
    if field.shape:
        return complete(field.shape, compact(field.shape, value))
    if field.kind == "any":
        if field.rule.text_or_map and type(value) not in (str, dict):
            raise wrong_kind("text or a map", value)
    elif field.one_of:
        if value not in field.one_of:
            raise InvalidArgument(f"must be one of {', '.join(field.one_of)}, not {value!r:.80}")
    elif type(value) in (int, float):
        low = -(2**63) if field.low is None else int(field.low)
        high = 2**63 - 1 if field.high is None else int(field.high)
        if not low <= value <= high:
            bound = f"at least {low}" if value < low else f"at most {high}"
            raise InvalidArgument(f"must be {bound}, not {value}", reason="ERR_RANGE")
    return value


def complete(shape: Shape, payload: Payload) -> Payload:
    """Drops null fields, fills in defaults and insists on the required fields."""
    if None in payload.values():
        payload = {key: value for key, value in payload.items() if value is not None}
    if shape.defaults:
        payload = shape.defaults | payload
    for field in shape.required:
        if not payload.get(field.key):
            require(shape, payload, field.name)
    return payload


def require(shape: Shape, payload: Payload, name: str, when: str = "") -> None:
    value = payload.get(shape.fields[name].key)
    if value is None:
        owner = f" for type {shape.name}" if isinstance(shape, GrainType) else ""
        raise InvalidArgument(f"is required{owner}{when}", field=name)
    if value in ("", []):
        raise InvalidArgument("must not be empty", reason="ERR_EMPTY", field=name)


def expand(shape: Shape, payload: Payload) -> dict[str, Any]:
    """The fields of a payload by name. Keys and values that we do not know stay as they are."""
    names = shape.names
    fields = {names.get(key, key): value for key, value in payload.items()}
    if len(fields) < len(payload):
        # A foreign blob has both "s" and "subject"; the declared one is the field.
        fields.update({names[key]: value for key, value in payload.items() if key in names})
    if not shape.structs.keys().isdisjoint(payload):
        for key in shape.structs.keys() & payload.keys():
            field = shape.structs[key]
            fields[field.name] = expand_value(field, payload[key])
    return fields


def expand_value(field: Field, value: Any) -> Any:
    if field.shape and type(value) is list:
        return [expand_value(field, item) for item in value]
    return expand(field.shape, value) if field.shape and type(value) is dict else value
