"""One comparison in a filter: which field it means in each type, and the test of its values."""

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.filters import Condition
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.payload import coerce
from grainmesh_api.primitives import primitive_named
from grainmesh_api.schema import (
    COMMON,
    STATUS,
    TYPES,
    Field,
    GrainType,
    suggest,
    type_named,
    type_of,
)
from grainmesh_api.values import check_address, wrong_kind
from grainmesh_node.storage import indexes

Test = Callable[[Grain], bool]

# These are asked of the grain as it is stored, not of its payload.
ATTRIBUTES = (
    "type",
    "primitive",
    "hash",
    "namespace",
    "superseded_by",
    "system_valid_to",
    "verification_status",
    "tallied",
)
_FLAG = COMMON.fields["requires_human_review"]  # any flag will do to check an operand
_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_NUMBERS = (int, float)


@dataclass(slots=True)
class Compiled:
    test: Test
    field: Field | None
    values: list[Any]  # in the field's own kind
    index_terms: list[list[bytes]]  # a match has at least one term of each list


def compile_condition(condition: Condition, kind: GrainType | None) -> Compiled:
    try:
        find, field, key = _locate(condition.field, kind)
        values = _operands(condition, field)
        test = _test(condition.op, values, find, field)
    except InvalidArgument as error:
        raise error.within(condition.field[:80]) from None
    if key and condition.op == "eq" and type(values[0]) is str:
        test = _shortcut(key, values[0], test)
    return Compiled(test, field, values, _index_terms(condition, field, values, kind))


def _shortcut(key: str, wanted: str, general: Test) -> Test:
    """The commonest test of all, answered by one lookup when it passes."""
    return lambda grain: shared_payload(grain).get(key) == wanted or general(grain)


def _locate(
    name: str, kind: GrainType | None
) -> tuple[Callable[[Grain], list[Any]], Field | None, str | None]:
    """How to get the values; their declaration, unless free-form; and a common field's key."""
    if name == "tallied":
        return lambda g: [g.tallied], _FLAG, None
    if name in ATTRIBUTES:
        declared = STATUS.fields.get(name) or COMMON.fields["namespace"]  # the others are text
        return lambda g: [] if (v := getattr(g, name)) is None else [v], declared, None
    head, *below = name.split(".")
    if head == "extra" and below:
        return lambda g: _undeclared(g, tuple(below)), None, None
    if common := COMMON.accepted.get(head):
        path, field = _descend(common, below)
        key = None if below else common.key
        return lambda g: list(indexes.values_at(shared_payload(g), path)), field, key

    kinds = [kind] if kind else list(TYPES.values())
    found = {k.code: _descend(k.fields[head], below) for k in kinds if head in k.fields}
    if not found:
        raise _unknown_field(head, kinds)

    def find(grain: Grain) -> list[Any]:
        place = found.get(grain.blob[2])
        return list(indexes.values_at(shared_payload(grain), place[0])) if place else []

    # Two types may declare one name differently, as with content.
    fields = [field for _, field in found.values()]
    same = all(field and fields[0] and field.key == fields[0].key for field in fields)
    return find, fields[0] if same else None, None


def _undeclared(grain: Grain, path: tuple[str, ...]) -> list[Any]:
    declared = path[0] in type_of(grain.blob[2]).names
    return [] if declared else list(indexes.values_at(shared_payload(grain), path))


def _descend(field: Field, below: Sequence[str]) -> tuple[tuple[str, ...], Field | None]:
    """The path in short keys, and the declaration at its end."""
    if not below:
        return (field.key,), field
    if field.kind in ("map", "any"):
        return (field.key, *below), None
    if field.shape is None:
        raise InvalidArgument(f"{field.name} has no fields within it")
    if below[0] == "extra" and below[1:]:
        return (field.key, *below[1:]), None
    if below[0] not in field.shape.fields:
        raise InvalidArgument(f"the fields of {field.name} are {', '.join(field.shape.fields)}")
    path, inner = _descend(field.shape.fields[below[0]], below[1:])
    return (field.key, *path), inner


def _unknown_field(name: str, kinds: list[GrainType]) -> InvalidArgument:
    valid = [*ATTRIBUTES, *dict.fromkeys(field for kind in kinds for field in kind.fields)]
    owner = (
        f"type {kinds[0].name} has no such field" if len(kinds) == 1 else "no type has this field"
    )
    cause = f'{owner}{suggest(name, valid)}; a field of your own is written "extra.{name:.80}"'
    if len(kinds) == 1:
        own = [field for field in kinds[0].fields if field not in COMMON.fields]
        cause += f". Its fields are {', '.join([*own, *COMMON.fields])}"
    return InvalidArgument(cause)


def _operands(condition: Condition, field: Field | None) -> list[Any]:
    op, value = condition.op, condition.value
    if op == "exists":
        if type(value) is not bool:
            raise wrong_kind("true or false for exists", value)
        return [value]
    is_list = type(value) is list
    if op == "in" and not is_list:
        raise wrong_kind('a list for "in"', value)
    if op == "contains" and is_list and field and not field.repeated:
        raise InvalidArgument('holds one value; to match any of several, write {"in": [...]}')
    if op == "contains" and value == []:
        raise InvalidArgument(
            "the list is empty, which every grain would match", reason="ERR_EMPTY"
        )
    values = [
        _operand(v, field) for v in (value if is_list and op in ("in", "contains") else [value])
    ]
    if op in _ORDERINGS and type(values[0]) not in (*_NUMBERS, str):
        raise wrong_kind(f"a number, a time or text for {op}", values[0])
    if condition.field in ("hash", "superseded_by") and op in ("eq", "ne", "in"):
        for address in values:
            check_address(address, "")
    if condition.field == "type":
        values = [kind_named(name, "").name for name in values]
    if condition.field == "primitive":
        values = [primitive_named(name, "") for name in values]
    return values


def _operand(value: Any, field: Field | None) -> Any:
    if field is None:
        return value
    if value is None:
        raise InvalidArgument('is never null; for a missing field, write {"exists": false}')
    if field.shape:
        raise InvalidArgument(f"compare one of its fields: {', '.join(field.shape.fields)}")
    if field.repeated and type(value) is list:
        return [_operand(item, field) for item in value]
    if field.kind in ("integer", "time") and type(value) is float:
        return value
    return coerce(field, value)


def kind_named(name: Any, field: str = "type") -> GrainType:
    """One of the ten types, or an opaque one by its byte."""
    if type(name) is str and name.startswith("0x"):
        for code in range(len(TYPES) + 1, 256):
            if name == f"0x{code:02x}":
                return type_of(code)
    return type_named(name, field)


def identity(value: Any) -> Hashable:
    """Equal for equal values, where 1 equals 1.0 but not true."""
    kind = type(value)
    if kind is bool:
        return (bool, value)
    if kind is list:
        return (list, *map(identity, value))
    if kind is dict:
        return frozenset((key, identity(item)) for key, item in value.items())
    return value  # type: ignore[no-any-return]


def _test(
    op: str, values: list[Any], find: Callable[[Grain], list[Any]], field: Field | None
) -> Test:
    if op == "exists":
        return lambda grain: bool(find(grain)) is values[0]
    if op in _ORDERINGS:
        compare, bound = _ORDERINGS[op], values[0]
        kinds = (str,) if type(bound) is str else _NUMBERS
        return lambda grain: any(type(v) in kinds and compare(v, bound) for v in find(grain))
    wanted = set(map(identity, values))
    if op == "ne":
        return lambda grain: bool(found := find(grain)) and wanted.isdisjoint(map(identity, found))
    if op == "contains" and field and field.repeated:
        return lambda grain: wanted.issubset(map(identity, find(grain)))
    if op == "contains":
        return lambda grain: _contains(find(grain), values, wanted)
    return lambda grain: not wanted.isdisjoint(map(identity, find(grain)))


def _contains(found: list[Any], values: Iterable[Any], wanted: set[Hashable]) -> bool:
    """A list contains its items, and a text its parts."""
    if any(type(value) is list for value in found):
        return wanted.issubset(map(identity, found))
    texts = [text for text in found if type(text) is str]
    return all(type(part) is str and any(part in text for text in texts) for part in values)


def _index_terms(
    condition: Condition, field: Field | None, values: list[Any], kind: GrainType | None
) -> list[list[bytes]]:
    if condition.field == "type":
        terms = [indexes.type_term(kind_named(name).code) for name in values if type(name) is str]
    elif field and field.rule.index and all(type(value) is str for value in values):
        terms = [indexes.value_term(field.rule.index, value) for value in values]
        if field.rule.index in indexes.ENDS.values() and (not kind or kind.code == indexes.BELIEF):
            terms += [*map(indexes.end_term, terms)]
    else:
        return []
    if condition.op in ("eq", "in"):
        return [terms]
    return (
        [[term] for term in terms]
        if condition.op == "contains" and field and field.repeated
        else []
    )
