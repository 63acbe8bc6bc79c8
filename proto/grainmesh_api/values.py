"""Canonical forms of free-form values, times, names and vectors."""

import math
import numbers
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import numpy.typing as npt

from grainmesh_api import limits
from grainmesh_api.errors import InvalidArgument

DEFAULT_NAMESPACE = "default"

Vector = Sequence[float] | npt.NDArray[np.floating[Any]]

_FLOAT32 = np.dtype("<f4")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_NAME_BYTES = limits.MAX_NAMESPACE_BYTES
_KINDS: dict[type, str] = {
    str: "text",
    bool: "true or false",
    int: "an integer",
    float: "a float",
    bytes: "bytes",
    list: "a list",
    dict: "a map",
    type(None): "null",
}


def wrong_kind(wanted: str, value: object) -> InvalidArgument:
    found = _KINDS.get(type(value), f"a {type(value).__name__}")
    return InvalidArgument(f"must be {wanted}, not {found}")


def canonical_text(text: str) -> str:
    if text.isascii():
        return text
    if text.startswith("\ufeff"):
        raise InvalidArgument("text must not start with a byte-order mark", reason="ERR_CORRUPT")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        cause = f"text has half of a surrogate pair at character {error.start}"
        raise InvalidArgument(cause, reason="ERR_CORRUPT") from None
    if unicodedata.is_normalized("NFC", text):
        return text
    import regex  # slow to import, and seldom needed

    # Normalizing sorts each run of marks in quadratic time.
    if regex.search(r"(?<!\p{M})\p{M}{256}", text):
        raise limits.exceeded("text that is not in NFC has at most 255 combining marks in a row")
    return unicodedata.normalize("NFC", text)


class Canonicalizer:
    """Turns the values of one grain into plain canonical data.

    It counts a lower bound of their size as it goes, so that a huge or self-repeating value is
    refused before it has been walked.
    """

    __slots__ = ("_room_bytes",)

    def __init__(self) -> None:
        self._room_bytes = limits.MAX_GRAIN_BYTES

    def value(self, value: Any, depth: int = 2) -> Any:
        """`depth` is the level that `value` has if it is a list or map; the grain is level 1."""
        kind = type(value)
        if kind is str:
            text = canonical_text(value)
            self._spend(len(text))
            return text
        if kind is int:
            if not -(2**63) <= value < 2**64:
                raise InvalidArgument("the integer does not fit in 64 bits", reason="ERR_RANGE")
            return value
        if kind is float:
            if not math.isfinite(value):
                raise InvalidArgument(f"must be finite, not {value}", reason="ERR_FLOAT_INVALID")
            return value
        if value is None or kind is bool:
            return value
        if kind is dict or kind is list:
            if depth > limits.MAX_DEPTH:
                raise limits.too_deep()
            self._spend(len(value))
            return self._map(value, depth) if kind is dict else self._list(value, depth)
        if kind is bytes:
            self._spend(len(value))
            return value
        return self.value(_built_in(value), depth)

    def _spend(self, size_bytes: int) -> None:
        self._room_bytes -= size_bytes
        if self._room_bytes < 0:
            raise limits.grain_too_large()

    def _list(self, items: list[Any], depth: int) -> list[Any]:
        result: list[Any] = []
        try:
            for item in items:
                result.append(self.value(item, depth + 1))
        except InvalidArgument as error:
            raise error.within(len(result)) from None
        return result

    def _map(self, entries: dict[Any, Any], depth: int) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for given, item in entries.items():
            key = self.key(given)
            try:
                if key in result:
                    raise duplicate_key()
                result[key] = self.value(item, depth + 1)
            except InvalidArgument as error:
                raise error.within(key[:80]) from None
        return result

    def key(self, key: object) -> str:
        if not isinstance(key, str):
            raise InvalidArgument(f"keys must be text, and {key!r:.80} is not")
        text: str = self.value(key)
        return text


def duplicate_key() -> InvalidArgument:
    return InvalidArgument("is given twice, under spellings that mean the same key")


def _built_in(value: object) -> object:
    """The built-in twin of a subclass, tuple or NumPy scalar."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, float | np.floating):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    raise wrong_kind("text, a number, true, false, null, bytes, a list or a map", value)


def epoch_ms(time: datetime | str) -> int:
    if isinstance(time, str):
        try:
            time = datetime.fromisoformat(time.strip().upper())
        except ValueError:
            raise InvalidArgument(
                f"{time!r:.80} is not a time; write epoch milliseconds as a number, "
                "or ISO 8601 such as 2026-01-15T10:00:00Z"
            ) from None
    if time.utcoffset() is None:
        raise InvalidArgument(f"{time.isoformat()} has no time zone; add Z or one such as +02:00")
    return (time - _EPOCH) // timedelta(milliseconds=1)


def check_namespace(namespace: object) -> str:
    if type(namespace) is str and namespace.isascii() and 0 < len(namespace) <= _MAX_NAME_BYTES:
        return namespace
    try:
        if not isinstance(namespace, str):
            raise wrong_kind("text", namespace)
        if not namespace:
            raise InvalidArgument("must not be empty", reason="ERR_EMPTY")
        name = canonical_text(str.__str__(namespace))
        if len(name.encode()) > _MAX_NAME_BYTES:
            raise limits.exceeded("is longer than the limit of 256 bytes")
    except InvalidArgument as error:
        raise error.within("namespace") from None
    return name


def check_address(address: object, field: str = "hash") -> bytes:
    """The 32 bytes of an address written in hex."""
    if not isinstance(address, str):
        raise wrong_kind("an address, as text", address).within(field)
    if len(address) != 64:
        cause = f"an address has 64 hex digits, and this has {len(address)} characters"
        raise InvalidArgument(cause, reason="ERR_HASH_LENGTH", field=field)
    try:
        if (digest := bytes.fromhex(address)).hex() == address:
            return digest
    except ValueError:
        pass
    cause = "an address has only the digits 0-9 and the lowercase letters a-f"
    raise InvalidArgument(cause, reason="ERR_HASH_FORMAT", field=field)


def pack_vector(vector: Vector | None) -> bytes | None:
    """A vector as little-endian float32, the form in which it is stored."""
    if vector is None:
        return None
    try:
        given = np.asarray(vector)
    except ValueError:
        given = np.asarray(None)
    if given.ndim != 1 or given.dtype.kind not in "fiu":
        raise InvalidArgument("must be a flat list of numbers", field="vector")
    if not 1 <= len(given) <= limits.MAX_DIMENSIONS:
        raise limits.exceeded(f"must have 1 to 16,384 numbers, not {len(given):,}", "vector")
    if given.dtype == _FLOAT32:
        floats = given
    else:
        with np.errstate(all="ignore"):
            floats = given.astype(_FLOAT32)
    squared_length = float(np.vdot(floats, floats))
    if not math.isfinite(squared_length):
        cause = "has NaN, an infinity or a number too large for float32"
        raise InvalidArgument(cause, reason="ERR_FLOAT_INVALID", field="vector")
    if squared_length == 0:
        raise InvalidArgument("is all zeros, so it has no direction", field="vector")
    return floats.tobytes()


def check_packed_vector(vector: object) -> None:
    if type(vector) is not bytes or len(vector) % 4:
        raise InvalidArgument("must be the bytes of little-endian float32 numbers", field="vector")
    pack_vector(np.frombuffer(vector, "<f4"))


def unpack_vector(vector: bytes | None) -> list[float]:
    floats: list[float] = np.frombuffer(vector or b"", "<f4").tolist()
    return floats
