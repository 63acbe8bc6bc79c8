"""The JSON Schemas of what requests.py and adding.py read, and of what replies.py writes."""

from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from grainmesh_api import limits
from grainmesh_api.filters import OPERATORS
from grainmesh_api.schema import COMMON, TYPES, Field, GrainType, Shape
from grainmesh_api.v1 import grain_pb2
from grainmesh_router.gateway import replies
from grainmesh_router.gateway.adding import DEFAULT_TYPE
from grainmesh_router.gateway.comments import comment_on
from grainmesh_router.gateway.requests import Key, Reader, map_values_of, names_of, scalar_of

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}

_MAP: Schema = {"type": "object"}
_BASE64: Schema = {"type": "string", "contentEncoding": "base64"}
_TIME: Schema = {"type": ["integer", "string"], "format": "date-time"}
_VECTOR: Schema = {
    "type": "array",
    "items": {"type": "number"},
    "contains": {"not": {"const": 0}},
    "minItems": 1,
    "maxItems": limits.MAX_DIMENSIONS,
}
_OF_KINDS: dict[str, Schema] = {
    "text": TEXT,
    "integer": {"type": "integer"},
    "number": {"type": "number"},
    "flag": {"type": "boolean"},
    "time": _TIME,
    "map": _MAP,
    "any": {},
}
_WHERE = (
    'A filter, such as {"subject": "john", "importance": {"gt": 0.5}}, with "and", "or" and "not". '
    f"The operators are {', '.join(OPERATORS)}."
)


def object_of(properties: Schema, required: Any = (), *, closed: bool = False) -> Schema:
    schema: Schema = {"type": "object", "properties": properties}
    if required:
        schema["required"] = list(required)
    return schema | {"additionalProperties": False} if closed else schema


def _array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _or_null(schema: Schema) -> Schema:
    if "type" not in schema:
        return {"anyOf": [schema, {"type": "null"}]} if schema else schema
    kinds = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    choices = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
    return schema | {"type": [*kinds, "null"]} | choices


def _scalar(field: Any) -> Schema:
    if field.enum_type:
        return TEXT | {"enum": list(names_of(field.enum_type))}
    kind = scalar_of(field)
    if kind == "integer":
        return {"type": kind, "format": "int32" if field.type == field.TYPE_INT32 else "int64"}
    return _BASE64 if kind == "bytes" else {"type": kind}


def _narrowed(schema: Schema, hint: Any) -> Schema:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return _narrowed(schema, next(part for part in parts if part is not NoneType))
    if origin is Annotated:
        return _narrowed(schema, parts[0]) | getattr(parts[1], "schema", {})
    if origin is list:
        return _array(_narrowed(schema["items"], parts[0])) | {"maxItems": limits.MAX_LISTED}
    return schema | {"enum": list(parts)} if origin is Literal else schema


def _shaped(field: Any, one: Callable[[Any], Schema]) -> Schema:
    if values := map_values_of(field):
        return _MAP | {"additionalProperties": one(values)}
    if field.name == "vector":
        return _VECTOR
    return _array(one(field)) if field.is_repeated else one(field)


class Schemas:
    """Gathers those that have names."""

    def __init__(self) -> None:
        self.named: dict[str, Schema] = {}

    def ref(self, name: str, make: Callable[[], Schema]) -> Schema:
        if name not in self.named:
            self.named[name] = {}  # it may refer to itself
            self.named[name] = make()
        return {"$ref": f"#/components/schemas/{name}"}

    def of_reader(self, reader: Reader) -> Schema:
        properties = {}
        for name, key in reader.keys.items():
            schema, text = self.of_key(name, key)
            properties[name] = (schema if key.required else _or_null(schema)) | {
                "description": text
            }
        return object_of(properties, reader.required, closed=True)

    def of_key(self, name: str, key: Key) -> tuple[Schema, str]:
        """With its description."""

        def one(field: Any) -> Schema:
            if inner := key.inner:
                return self.ref(f"{inner.descriptor.name}Input", lambda: self.of_reader(inner))
            return {} if field.message_type else _scalar(field)

        if key.field is None:
            return _narrowed(TEXT, key.hint), "Only grains of this primitive."
        if name == "where":
            return _MAP, _WHERE
        text = 'With "blob", each grain has its blob too.' if name == "view" else ""
        return _narrowed(_shaped(key.field, one), key.hint), text or comment_on(key.field)

    def of_reply(self, descriptor: Any) -> Schema:
        if descriptor.name == "Value":
            return {}
        if descriptor.name == "StoredGrain":
            return {"anyOf": [self.ref("Grain", _grain), self.ref("AbsentGrain", _absent_grain)]}
        return self.ref(descriptor.name, lambda: self._of_message(descriptor))

    def _of_message(self, descriptor: Any) -> Schema:
        def one(field: Any) -> Schema:
            return self.of_reply(field.message_type) if field.message_type else _scalar(field)

        properties = {}
        for field in replies.fields_of(descriptor):
            if replies.is_explanation(field):
                schema = _MAP | {"additionalProperties": {"type": "number"}}
            else:
                schema = _shaped(field, one)
            schema = _or_null(schema) if replies.is_nullable(field) else schema
            properties[field.name] = schema | {"description": comment_on(field)}
        return object_of(properties, properties) | {"description": comment_on(descriptor)}

    def of_add(self) -> Schema:
        def of_type(kind: GrainType) -> Schema:
            is_default, fields = kind.name == DEFAULT_TYPE, self._fields(kind)
            name = TEXT | {"enum": [kind.name]}
            own = {
                "grain_type": _or_null(name) if is_default else name,
                "fields": _or_null(fields),
                "vector": _or_null(_VECTOR),
            }
            beside = object_of(own, [] if is_default else ["grain_type"])
            return {"title": kind.name, "allOf": [fields, beside]}

        return {"anyOf": [of_type(kind) for kind in TYPES.values()]}

    def of_batch(self) -> Schema:
        def of_type(kind: GrainType) -> Schema:
            own = {
                "grain_type": TEXT | {"enum": [kind.name]},
                "fields": self._fields(kind),
                "vector": _or_null(_VECTOR),
                "namespace": TEXT | {"description": "If given, that of the path."},
            }
            return object_of(own, ["grain_type"], closed=True) | {"title": kind.name}

        grains = _array({"anyOf": [of_type(kind) for kind in TYPES.values()]})
        grains["maxItems"] = limits.MAX_BATCH_GRAINS
        return object_of({"grains": grains}, ["grains"], closed=True)

    def _fields(self, kind: GrainType) -> Schema:
        """A required field may stand beside "fields" or within it, so only the text names them."""

        def make() -> Schema:
            message = grain_pb2.Grain.DESCRIPTOR.fields_by_name[kind.name].message_type
            needs = ", ".join(field.name for field in kind.required)
            own = _of_shape(kind, grain_pb2.Grain.DESCRIPTOR, COMMON)
            common = self.ref("CommonFields", lambda: _of_shape(COMMON, grain_pb2.Grain.DESCRIPTOR))
            text = comment_on(message) + (f" It needs {needs}." if needs else "")
            return {"allOf": [common, own], "description": text}

        return self.ref(f"{kind.name.title()}Fields", make)


def _of_shape(shape: Shape, message: Any, without: Shape | None = None) -> Schema:
    own = (f for f in shape.fields.values() if not (without and f.name in without.fields))
    return object_of({field.name: _of_grain_field(field, message) for field in own})


def _of_grain_field(field: Field, message: Any) -> Schema:
    for step in field.home:
        message = message.fields_by_name[step].message_type
    descriptor = message.fields_by_name[field.name]
    if field.shape:
        schema = _of_shape(field.shape, descriptor.message_type)
        schema["required"] = [inner.name for inner in field.shape.required]
    else:
        bounds = {"minimum": field.low, "maximum": field.high, "enum": list(field.one_of) or None}
        schema = _OF_KINDS[field.kind] | {k: v for k, v in bounds.items() if v is not None}
        if field.rule.text_or_map:
            schema = {"type": ["string", "object"]}
    schema = _array(schema) if field.repeated else schema
    return _or_null(schema) | {"description": comment_on(descriptor)}


def _grain() -> Schema:
    time = {"type": "integer", "format": "int64"}
    always = {
        **dict.fromkeys(("hash", "type", "namespace"), TEXT),
        "fields": _MAP,
        "superseded_by": _or_null(TEXT),
        "system_valid_to": _or_null(time),
        "verification_status": TEXT,
        "tallied": {"type": "boolean"},
        "stored_at": time,
    }
    text = "A grain as the store holds it. Times are epoch milliseconds."
    return object_of(always | {"blob": _BASE64}, always) | {"description": text}


def _absent_grain() -> Schema:
    keys = dict.fromkeys(("hash", "namespace"), TEXT)
    text = "A grain that has been forgotten, or did not fit in the reply and is read with get-many."
    return object_of(keys, keys, closed=True) | {"description": text}
