"""The grain types and their fields, read from the descriptors of grain.proto."""

import difflib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.v1 import grain_pb2, options_pb2

Kind = Literal["text", "integer", "number", "flag", "time", "map", "any", "struct"]

TYPE_KEY = "t"


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    key: str
    kind: Kind
    repeated: bool
    rule: options_pb2.FieldRule
    low: float | None
    high: float | None
    one_of: tuple[str, ...]
    shape: Shape | None  # of a struct
    home: tuple[str, ...]  # the messages that lead from the typed grain to this field
    any_text: bool  # every string is a valid value
    integers: range  # those that are valid and stored as they are


class Shape:
    """The declared fields of one map in a blob."""

    def __init__(self, fields: Iterable[Field], requires: Iterable[str] = ()) -> None:
        self.fields = {field.name: field for field in fields}
        declared = self.fields.values()
        self.accepted = self.fields | {f.rule.alias: f for f in declared if f.rule.alias}
        self.names = {field.key: field.name for field in declared}
        self.structs = {field.key: field for field in declared if field.shape}
        self.required = [f for f in declared if f.rule.required or f.name in requires]
        self.defaults: dict[str, Any] = {
            f.key: json.loads(f.rule.default_json) for f in declared if f.rule.default_json
        }


class GrainType(Shape):
    def __init__(self, name: str, rule: options_pb2.TypeRule, own: Iterable[Field]) -> None:
        super().__init__([*COMMON.fields.values(), *own], list(rule.requires))
        self.name: str = name
        self.code = rule.code
        self.former_name = rule.former_name
        self.text_keys = [self.fields[field].key for field in rule.text]
        self.joints = [
            (f, self.fields[f.rule.joint_with]) for f in self.fields.values() if f.rule.joint_with
        ]
        self.names[TYPE_KEY] = "type"
        for field, default in rule.defaults_json.items():
            self.defaults[self.fields[field].key] = json.loads(default)

    @property
    def opaque(self) -> bool:
        return self.name not in TYPES

    @cached_property
    def indexes(self) -> dict[str, tuple[int, tuple[str, ...]]]:
        """For each indexed key of the payload: the index's number and the keys that lie below."""
        found: dict[str, tuple[int, tuple[str, ...]]] = {}
        for field in self.fields.values():
            if field.rule.index:
                found[field.key] = (field.rule.index, ())
            for inner in field.shape.fields.values() if field.shape else ():
                if inner.rule.index:
                    found[field.key] = (inner.rule.index, (inner.key,))
        return found


def _kind(descriptor: Any, rule: options_pb2.FieldRule) -> Kind:
    if descriptor.message_type:
        free_form: dict[str, Kind] = {"Value": "any", "ValueMap": "map"}
        return free_form.get(descriptor.message_type.name, "struct")
    scalars: dict[int, Kind] = {
        descriptor.TYPE_STRING: "text",
        descriptor.TYPE_INT64: "time" if rule.time else "integer",
        descriptor.TYPE_DOUBLE: "number",
        descriptor.TYPE_BOOL: "flag",
    }
    return scalars[descriptor.type]


def _integers(rule: options_pb2.FieldRule) -> range:
    low = int(rule.min) if rule.HasField("min") else -(2**63)
    return range(low, int(rule.max) + 1 if rule.HasField("max") else 2**63)


def _fields(message: Any, home: tuple[str, ...] = ()) -> Iterator[Field]:
    for descriptor in message.fields:
        oneof = descriptor.containing_oneof
        if descriptor.name == "extra" or (oneof and oneof.name == "kind"):
            continue
        rule = descriptor.GetOptions().Extensions[options_pb2.rule]
        if rule.inline:
            yield from _fields(descriptor.message_type, (*home, descriptor.name))
            continue
        kind = _kind(descriptor, rule)
        plain_integer = kind in ("integer", "time") and not descriptor.is_repeated
        yield Field(
            name=descriptor.name,
            key=rule.key or descriptor.name,
            kind=kind,
            repeated=descriptor.is_repeated,
            rule=rule,
            low=rule.min if rule.HasField("min") else None,
            high=rule.max if rule.HasField("max") else None,
            one_of=tuple(rule.one_of),
            shape=Shape(_fields(descriptor.message_type)) if kind == "struct" else None,
            home=home,
            any_text=kind in ("text", "any") and not (descriptor.is_repeated or rule.one_of),
            integers=_integers(rule) if plain_integer else range(0),
        )


def _types() -> Iterator[GrainType]:
    choice: Any
    for choice in grain_pb2.Grain.DESCRIPTOR.oneofs_by_name["kind"].fields:
        rule = choice.message_type.GetOptions().Extensions[options_pb2.grain_type]
        yield GrainType(choice.name, rule, _fields(choice.message_type, (choice.name,)))


COMMON = Shape(_fields(grain_pb2.Grain.DESCRIPTOR))
STATUS = Shape(_fields(grain_pb2.GrainStatus.DESCRIPTOR))
TYPES = {kind.name: kind for kind in _types()}
TIME_FIELDS = {
    field.name
    for shape in (*TYPES.values(), STATUS)
    for field in shape.fields.values()
    if field.kind == "time"
}


@cache
def type_of(code: int) -> GrainType:
    """The type of a header byte. A byte past the ten is an opaque type with the common fields."""
    for kind in TYPES.values():
        if kind.code == code:
            return kind
    return GrainType(f"0x{code:02x}", options_pb2.TypeRule(code=code), ())


def type_named(name: object, field: str = "type") -> GrainType:
    if isinstance(name, str) and name in TYPES:
        return TYPES[name]
    renamed = [kind.name for kind in TYPES.values() if name and kind.former_name == name]
    advice = f'it is now "{renamed[0]}"' if renamed else f"the types are {', '.join(TYPES)}"
    raise InvalidArgument(
        f"unknown grain type {name!r:.80}; {advice}", reason="ERR_UNKNOWN_TYPE", field=field
    )


def suggest(name: str, choices: Iterable[str]) -> str:
    """A hint to append to an error about a misspelled name, or nothing."""
    close = difflib.get_close_matches(name[:80], list(choices), n=1)
    return f' (did you mean "{close[0]}"?)' if close else ""
