"""Between plain fields and the typed protobuf messages of value.proto and grain.proto."""

from typing import Any

from google.protobuf.message import Message

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.schema import TYPES, Field, GrainType, Shape
from grainmesh_api.v1 import grain_pb2, value_pb2
from grainmesh_api.values import duplicate_key

_SCALARS = {str: "string_value", bool: "bool_value", float: "double_value", bytes: "bytes_value"}
_HELD_AS: dict[str, type] = {
    "text": str,
    "integer": int,
    "time": int,
    "number": float,
    "flag": bool,
    "map": dict,
    "struct": dict,
}


def read_value(message: value_pb2.Value) -> Any:
    kind = message.WhichOneof("kind")
    if kind is None or kind == "null_value":
        return None
    if kind == "map_value":
        return read_map(message.map_value.fields)
    if kind == "list_value":
        return [read_value(item) for item in message.list_value.values]
    return getattr(message, kind)


def read_map(entries: Any) -> dict[str, Any]:
    return {key: read_value(entries[key]) for key in sorted(entries)}


def write_value(message: value_pb2.Value, value: Any) -> None:
    """Fills `message` with a canonical value."""
    kind = type(value)
    if kind in _SCALARS:
        setattr(message, _SCALARS[kind], value)
    elif kind is int:
        setattr(message, "int_value" if value < 2**63 else "uint_value", value)
    elif kind is dict:
        message.map_value.SetInParent()
        write_map(message.map_value.fields, value)
    elif kind is list:
        message.list_value.SetInParent()
        for item in value:
            write_value(message.list_value.values.add(), item)
    else:
        message.null_value = value_pb2.NULL_VALUE_UNSPECIFIED


def write_map(entries: Any, values: dict[str, Any]) -> None:
    for key, value in values.items():
        write_value(entries[key], value)


def read_grain(message: grain_pb2.Grain) -> tuple[str, dict[str, Any]]:
    """The type and the fields of a typed grain."""
    type_name = message.WhichOneof("kind")
    if type_name is None:
        cause = f"has no type; set one of {', '.join(TYPES)}, even if it is empty"
        raise InvalidArgument(cause, reason="ERR_NO_TYPE", field="grain")
    return type_name, _read_fields(TYPES[type_name], message, {})


def _read_fields(shape: Shape, message: Message, fields: dict[str, Any]) -> dict[str, Any]:
    extra: dict[str, Any] = {}
    for descriptor, value in message.ListFields():
        field = shape.fields.get(descriptor.name)
        if field and field.repeated:
            fields[field.name] = [_read_item(field, item) for item in value]
        elif field:
            fields[field.name] = _read_item(field, value)
        elif descriptor.name == "extra":
            extra = read_map(value)
        else:
            _read_fields(shape, value, fields)
    for name, value in extra.items():
        if name in fields:
            raise duplicate_key().within(name)
        fields[name] = value
    return fields


def _read_item(field: Field, value: Any) -> Any:
    if field.shape:
        return _read_fields(field.shape, value, {})
    if field.kind == "map":
        return read_map(value.fields)
    return read_value(value) if field.kind == "any" else value


def write_grain(message: grain_pb2.Grain, kind: GrainType, fields: dict[str, Any]) -> None:
    """Fills `message` with the canonical fields of a grain of one of the ten types."""
    getattr(message, kind.name).SetInParent()
    if fields.get("type") == kind.name:
        fields = fields.copy()
        del fields["type"]
    _write_fields(message, kind, fields)


def _write_fields(message: Any, shape: Shape, fields: dict[str, Any]) -> None:
    declared = shape.fields
    for name, value in fields.items():
        field = declared.get(name)
        if field and field.any_text and type(value) is str and not field.home:
            if field.kind == "text":
                setattr(message, name, value)
            else:
                getattr(message, name).string_value = value
            continue
        if field is None or not _fits(field, value):
            write_value(message.extra[name], value)
            continue
        home = message
        for step in field.home:
            home = getattr(home, step)
        if field.kind not in ("map", "struct", "any"):
            getattr(home, name).extend(value) if field.repeated else setattr(home, name, value)
        elif field.repeated:
            for item in value:
                _write_message(getattr(home, name).add(), field, item)
        else:
            _write_message(getattr(home, name), field, value)


def _write_message(message: Any, field: Field, value: Any) -> None:
    message.SetInParent()
    if field.shape:
        _write_fields(message, field.shape, value)
    elif field.kind == "map":
        write_map(message.fields, value)
    else:
        write_value(message, value)


def _fits(field: Field, value: Any) -> bool:
    """Whether the typed field can hold the value and give it back unchanged."""
    held_as: Any = _HELD_AS.get(field.kind)
    if field.repeated:
        return type(value) is list and bool(value) and all(_is(held_as, item) for item in value)
    return _is(held_as, value)


def _is(held_as: Any, value: Any) -> bool:
    return held_as is None or (type(value) is held_as and (held_as is not int or value < 2**63))
