"""Checks the arguments of a call by the annotations of its fields.

`Annotated[str, check]` has `check` take what was given and return it in its checked form.
"""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec

from grainmesh_api import calls, limits
from grainmesh_api.codec import LATEST_MS
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.grain import Grain
from grainmesh_api.values import canonical_text, check_address, epoch_ms, wrong_kind

Check = Callable[[Any], Any]

_YEAR_1_MS, _YEAR_9999_MS = -62_135_596_800_000, 253_402_300_799_999
_TIME_TEXT = {"type": ["integer", "string"], "format": "date-time"}
_KINDS = {bool: "true or false", int: "a whole number", str: "text"}


def described(check: Check, **schema: object) -> Check:
    """Notes on a check what JSON Schema can say of it."""
    vars(check)["schema"] = schema
    return check


def text_of(max_bytes: int, *, required: bool = True) -> Check:
    def check(given: object) -> str:
        if not isinstance(given, str):
            raise wrong_kind("text", given)
        if required and not given:
            raise InvalidArgument("must not be empty", reason="ERR_EMPTY")
        text = canonical_text(given[: 4 * max_bytes])
        if len(text.encode()) > max_bytes or len(given) > 4 * max_bytes:
            raise limits.exceeded(f"is longer than the limit of {max_bytes:,} bytes")
        return text

    return described(check, minLength=int(required), maxLength=max_bytes)


def between(low: int, high: int) -> Check:
    def check(given: object) -> int:
        if type(given) is not int:
            raise wrong_kind("a whole number", given)
        if not low <= given <= high:
            raise InvalidArgument(f"must be from {low:,} to {high:,}", reason="ERR_RANGE")
        return given

    return described(check, minimum=low, maximum=high)


def _address(given: object) -> str:
    return check_address(given.hash if isinstance(given, Grain) else given, "").hex()


def _time(given: object) -> Any:
    return between(0, LATEST_MS)(epoch_ms(given) if isinstance(given, datetime | str) else given)


def _instant(given: object) -> Any:
    """Validity may lie before 1970, so this takes any time of the years 1 to 9999."""
    if isinstance(given, datetime | str):
        given = epoch_ms(given)
    if type(given) is not int:
        raise wrong_kind("a time: whole epoch milliseconds, ISO 8601 text or a datetime", given)
    return between(_YEAR_1_MS, _YEAR_9999_MS)(given)


def _fields(given: object) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise wrong_kind("a map of fields", given)
    return calls.check_changes(given)


_name = text_of(limits.MAX_NAME_BYTES)
_reason = text_of(limits.MAX_TEXT_BYTES, required=False)

Address = Annotated[str, described(_address, pattern="^[0-9a-f]{64}$")]
Name = Annotated[str, _name]
Speaker = Annotated[str, text_of(limits.MAX_NAME_BYTES, required=False)]  # empty for the actor
Text = Annotated[str, text_of(limits.MAX_TEXT_BYTES)]
Reason = Annotated[str, _reason]
Time = Annotated[int, described(_time, **_TIME_TEXT, minimum=0, maximum=LATEST_MS)]
Instant = Annotated[
    int, described(_instant, **_TIME_TEXT, minimum=_YEAR_1_MS, maximum=_YEAR_9999_MS)
]
Fields = Annotated[dict[str, Any], _fields]


def _field(name: str, check: Check, given: object) -> Any:
    try:
        return check(given)
    except InvalidArgument as error:
        raise error.within(name) from None


def unnamed[R](check: Callable[[Any], R], given: object) -> R:
    """Runs a check that names its usual field, where the call's own name for it is to stand."""
    try:
        return check(given)
    except InvalidArgument as error:
        error.field = ""
        raise


def check_identity(given: object, field: str) -> str:
    return str(_field(field, _name, given))


def check_time(given: object, field: str) -> int | None:
    return None if given is None else int(_field(field, _instant, given))


def check_justification(given: object) -> str:
    return str(_field("justification", _reason, given))


def check_addresses(given: object, field: str) -> list[str]:
    """Of grains that are given as addresses or as themselves."""
    addresses: list[str] = _field(field, _list_of(_address), given)
    return addresses


def joined(given: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A caller's other fields, with those that the call itself sets. None and [] set nothing."""
    own = {name: value for name, value in own.items() if value not in (None, [])}
    if twice := own.keys() & given.keys():
        raise InvalidArgument("is set by the call itself", field=min(twice))
    return {**given, **own}


def checked[S: msgspec.Struct](call: S) -> S:
    """Puts each field into its checked form, and then has the call check them together."""
    for name, check in _checks_of(type(call)):
        setattr(call, name, _field(name, check, getattr(call, name)))
    if together := getattr(call, "check", None):
        together()
    return call


@cache
def own_hints(kind: type) -> dict[str, Any]:
    """The annotations of a struct's fields, without those that every read or write has."""
    shared = {*calls.Write.__struct_fields__, *calls.Read.__struct_fields__}
    hints = get_type_hints(kind, include_extras=True).items()
    return {n: hint for n, hint in hints if not (issubclass(kind, calls.Call) and n in shared)}


@cache
def _checks_of(kind: type) -> list[tuple[str, Check]]:
    return [(name, check_for(hint)) for name, hint in own_hints(kind).items()]


def check_for(hint: Any) -> Check:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        own: Check = parts[1]
        return own
    if origin in (Union, UnionType):
        inner = check_for(next(part for part in parts if part is not NoneType))
        return lambda given: None if given is None else inner(given)
    if origin is Literal:
        return lambda given: calls.check_choice(given, hint, "")
    if origin is list:
        return _list_of(check_for(parts[0]))

    def exact(given: Any) -> Any:
        if type(given) is not hint:
            raise wrong_kind(_KINDS.get(hint, f"a {hint.__name__}"), given)
        return checked(given) if isinstance(given, msgspec.Struct) else given

    return exact


def _list_of(check_item: Check) -> Check:
    def check(given: object) -> list[Any]:
        if isinstance(given, str | Mapping) or not isinstance(given, Collection):
            raise wrong_kind("a list", given)
        if len(given) > limits.MAX_LISTED:
            raise limits.exceeded(f"has more than the limit of {limits.MAX_LISTED:,} items")
        items: list[Any] = []
        try:
            for item in given:
                items.append(check_item(item))
        except InvalidArgument as error:
            raise error.within(len(items)) from None
        return items

    return check
