"""From a JSON object to a request message, by its descriptor and the annotations of its call."""

from collections.abc import Callable, Collection
from functools import cache
from typing import Annotated, Any, NamedTuple

import msgspec

from grainmesh_api import arguments, calls, json_values, limits, messages, mirror
from grainmesh_api.arguments import Address, Check, Fields, Instant, described, own_hints
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.graph import EdgeSelection
from grainmesh_api.inputs import selection_of
from grainmesh_api.primitives import Primitive
from grainmesh_api.schema import TYPES, suggest
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.values import Canonicalizer, pack_vector, wrong_kind

# The path and the headers give these.
_ELSEWHERE = ("namespace", "actor", "request_id")
# Protobuf has no name for an enum's default.
_DEFAULTS = {"Mode": "hybrid", "Consistency": "linearizable", "View": "fields"}


def _number(given: Any) -> float:
    if type(given) not in (int, float):
        raise wrong_kind("a number", given)
    return float(Canonicalizer().value(given))


_Page = Annotated[
    int,
    described(lambda size: limits.check_page(size, ""), minimum=1, maximum=limits.MAX_PAGE_RESULTS),
]
_Free = Annotated[Any, lambda given: Canonicalizer().value(given, depth=1)]
_SCALARS: dict[str, Any] = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": Annotated[float, _number],
    "bytes": bytes,
}
# The calls of MemoryService have no checks in their annotations, as the others have.
_MEMORY_HINTS: dict[str, Any] = {
    "hash": Address,
    "hashes": list[Address],
    "k": _Page | None,
    "page_size": _Page | None,
    "kinds": list[calls.ChangeKind],
}
_MEMORY_NEEDS = ("blob", "changes", "hashes", "namespaces", "transfers")
_SELECTION_HINTS: dict[str, Any] = {
    "type": Annotated[str, described(lambda name: name, enum=list(TYPES))],
    "primitive": Primitive,
    "valid_at": Instant,
    "known_at": Instant,
}


def scalar_of(field: Any) -> str:
    """Its kind in the words of JSON Schema, and "bytes"."""
    kinds = {
        field.TYPE_STRING: "string",
        field.TYPE_BYTES: "bytes",
        field.TYPE_BOOL: "boolean",
        field.TYPE_FLOAT: "number",
        field.TYPE_DOUBLE: "number",
    }
    return kinds.get(field.type, "integer")


def map_values_of(field: Any) -> Any:
    """The descriptor of its values, if it is a map."""
    entry = field.message_type
    return entry.fields_by_name["value"] if entry and entry.GetOptions().map_entry else None


@cache
def names_of(enum: Any) -> dict[str, int]:
    return {
        value.name.removeprefix(f"{enum.name.upper()}_").lower()
        if value.number
        else _DEFAULTS.get(enum.name, "default"): value.number
        for value in enum.values
    }


class Key(NamedTuple):
    field: Any  # its descriptor; None for `primitive`, which becomes part of a filter
    hint: Any
    required: bool
    put: Callable[[Any, Any], None] | None  # into the message; None for a part of the selection
    inner: Reader | None = None


class Reader:
    """The keys of a Selection stand beside the others, as the SDK's arguments do."""

    def __init__(
        self,
        descriptor: Any,
        hints: dict[str, Any],
        needs: Collection[str] = (),
        without: Collection[str] = (),
    ) -> None:
        self.descriptor = descriptor
        self.keys: dict[str, Key] = {}
        for field in descriptor.fields:
            if field.message_type is pb.Selection.DESCRIPTOR:
                self.keys |= _selection_keys()
                if hints.get(field.name) == EdgeSelection:
                    del self.keys["type"]
            elif field.name not in without and getattr(field.message_type, "name", "") != "Grain":
                self.keys[field.name] = _key(field, hints.get(field.name), field.name in needs)
        self.keys = {name: key for name, key in self.keys.items() if name not in without}
        self.required = [name for name, key in self.keys.items() if key.required]

    @classmethod
    def of_method(cls, method: Any, without: Collection[str] = ()) -> Reader:
        without = (*_ELSEWHERE, *without)
        if mirrored := mirror.METHODS.get(method.name):
            return cls(method.input_type, own_hints(mirrored.call), (), without)
        return cls(method.input_type, _MEMORY_HINTS, _MEMORY_NEEDS, without)

    def fill(self, message: Any, given: Any) -> None:
        """A null counts as left out."""
        check_keys(given, self.keys, self.required)
        selected: dict[str, Any] = {}
        for name, value in given.items():
            if value is None:
                continue
            key = self.keys[name]
            try:
                if key.put:
                    key.put(message, value)
                else:
                    selected[name] = _flag(value) if key.hint is bool else value
            except InvalidArgument as error:
                raise error.within(name) from None
            except UnicodeEncodeError:
                raise InvalidArgument("has half of a surrogate pair", field=name) from None
            except ValueError:  # protobuf's, for the width of an integer
                raise InvalidArgument("is out of range", reason="ERR_RANGE", field=name) from None
        if selected:
            kind, where = selected.pop("type", None), selected.pop("where", None)
            selection = selection_of(kind, where, **selected)
            messages.write_selection(message.selection, selection)


def check_keys(given: Any, known: Collection[str], required: Collection[str]) -> None:
    if type(given) is not dict:
        raise wrong_kind("a JSON object", given)
    for name in given:
        if name not in known:
            choices = f"the keys are {', '.join(known)}" if known else "the call takes none"
            cause = f"is not a key of this call{suggest(name, known)}; {choices}"
            raise InvalidArgument(cause, field=name[:80] or '""')
    for name in required:
        if given.get(name) is None:
            raise InvalidArgument("is required", field=name)


_flag = arguments.check_for(bool)


def _selection_keys() -> dict[str, Key]:
    fields: dict[str, Any] = {**pb.Selection.DESCRIPTOR.fields_by_name, "primitive": None}
    return {
        name: Key(field, _SELECTION_HINTS.get(name) or _hint_of(field), False, None)
        for name, field in fields.items()
    }


def _hint_of(field: Any) -> Any:
    if values := map_values_of(field):
        return Fields if values.message_type else dict
    one = _Free if field.message_type else _SCALARS[scalar_of(field)]
    return list[one] if field.is_repeated else one  # type: ignore[valid-type]


def _key(field: Any, hint: Any, needed: bool) -> Key:
    name = field.name
    if field.enum_type:
        return Key(field, None, False, _enum_putter(name, names_of(field.enum_type)))
    if name == "vector":
        return Key(field, None, False, _put_vector)
    if field.message_type and not map_values_of(field) and field.message_type.name != "Value":
        struct = mirror.bare(hint)
        is_struct = isinstance(struct, type) and issubclass(struct, msgspec.Struct)
        inner = Reader(field.message_type, own_hints(struct) if is_struct else {})
        return Key(field, None, needed, _inner_putter(field, inner), inner)
    check = arguments.check_for(hint or _hint_of(field))
    is_bytes = field.type == field.TYPE_BYTES

    def put(message: Any, given: Any) -> None:
        if is_bytes and type(given) is not bytes:
            given = json_values.read_bytes(given)
        mirror.write_field(message, field, check(given), pb.VIEW_BLOB)

    return Key(field, hint, needed or bool(hint and _is_needed(field, check)), put)


def _is_needed(field: Any, check: Check) -> bool:
    """Whether the call's own check refuses a request without it."""
    empty = {} if map_values_of(field) else field.default_value
    for absent in (None,) if field.has_presence else (None, empty):
        try:
            check(absent)
        except InvalidArgument:
            continue
        return False
    return True


def _enum_putter(name: str, numbers: dict[str, int]) -> Callable[[Any, Any], None]:
    def put(message: Any, given: Any) -> None:
        if type(given) is not str or given not in numbers:
            raise InvalidArgument(f"must be one of {', '.join(numbers)}, not {given!r:.80}")
        setattr(message, name, numbers[given])

    return put


def _put_vector(message: Any, given: Any) -> None:
    try:
        messages.write_vector(message, pack_vector(given))
    except InvalidArgument as error:
        error.field = ""  # the reader names it
        raise


def _inner_putter(field: Any, inner: Reader) -> Callable[[Any, Any], None]:
    def put(message: Any, given: Any) -> None:
        home = getattr(message, field.name)
        if not field.is_repeated:
            home.SetInParent()
            inner.fill(home, given)
            return
        if type(given) is not list:
            raise wrong_kind("a list", given)
        if len(given) > limits.MAX_BATCH_GRAINS:
            raise limits.exceeded("has more than the limit of 10,000 items")
        for position, item in enumerate(given):
            try:
                inner.fill(home.add(), item)
            except InvalidArgument as error:
                raise error.within(position) from None

    return put
