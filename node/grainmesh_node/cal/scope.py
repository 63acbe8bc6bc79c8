"""What one query is compiled in: its parameters, bindings and clock, and so its values."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from grainmesh_api import cal, limits
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.values import canonical_text, wrong_kind
from grainmesh_node.cal import times
from grainmesh_node.cal.program import Address, Pipeline
from grainmesh_node.cal.syntax import LIMIT, Mistake, Node, closest, quoted

_NUMBER = re.compile(
    r"[+-]?(?:[0-9]{1,19}|([0-9]*\.[0-9]+|[0-9]+(?=e))(?:e[+-]?[0-9]{1,2})?)", re.I
)
_ADDRESS = re.compile(r"(?:sha256:)?([0-9a-f]{8,64})")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")
_TIMES = (
    'Write "2026-01-15", "2026-01-15T10:00:00Z", "today", "last 7 days", "2 hours ago" '
    "or epoch seconds."
)
_MAX_WARNINGS = 10


class Scope:
    def __init__(self, call: cal.Query, now_ms: Callable[[], int]) -> None:
        self.call = call
        self.bindings: dict[str, Pipeline] = {}
        self.warnings: list[str] = []
        self.read_clock_ms: int | None = None
        self._now_ms = now_ms
        self._uses: set[Node] = set()
        self._used_bytes = 0

    def warn(self, warning: str) -> None:
        if warning not in self.warnings and len(self.warnings) < _MAX_WARNINGS:
            self.warnings.append(warning)

    def now_ms(self) -> int:
        if self.read_clock_ms is None:
            self.read_clock_ms = self._now_ms()
        return self.read_clock_ms

    def value(self, at: Node) -> Any:
        match at.kind:
            case "TEXT":
                return self._literal(at)
            case "NUMBER":
                return _number(at)
            case "HASH":
                return _address(at, at.text).digits
            case "flag":
                return at.parts[0].word == "true"
            case "list":
                return [self.whole_value(part) for part in at.parts]
        return self._parameter(at)

    def whole_value(self, at: Node) -> Any:
        value = self.value(at)
        if at.kind == "HASH" and len(value) < 64:
            advice = "Give all 64 digits. A short address works with =, and within IN (…)."
            raise Mistake(at, "CAL-E015", "this address is cut short", advice)
        return value

    def _literal(self, at: Node) -> str:
        if _REORDERING.search(at.text):
            cause = "this text has an invisible character that reorders it"
            raise Mistake(at, "CAL-E071", cause, "Remove it, or pass the text as a parameter.")

        def unescaped(escape: re.Match[str]) -> str:
            if escape[1] in "nrtu":
                self.warn(
                    f"\\{escape[1]} is read as a backslash and a letter. For another character, "
                    "pass the text as a parameter; to silence this, write \\\\."
                )
            return escape[1] if escape[1] in ("\\", '"', at.text[-1]) else escape[0]

        try:
            return canonical_text(_ESCAPE.sub(unescaped, at.text[1:-1]))
        except InvalidArgument as error:
            raise Mistake(at, "CAL-E070", error.cause, "Remove that from the text.") from None

    def _parameter(self, at: Node) -> Any:
        name, given = at.text[1:], self.call.params
        if name in self.bindings:
            advice = f"Use it as in subject IN ({at.text}), or as a source."
            raise Mistake(at, "CAL-E020", f"{at.text} is a result, not one value", advice)
        if name not in given:
            close = closest(name, [*given, *self.bindings])
            advice = f"Pass {quoted(name)} in the parameters."
            advice += f" There is one named {quoted(close)}." if close else ""
            raise Mistake(at, "CAL-E008", f"{at.text[:40]} has no value", advice)
        if given[name] is None:
            advice = "For a missing field, write IS NULL."
            raise Mistake(at, "CAL-E020", f"{at.text[:40]} is null", advice)
        if at not in self._uses:
            self._uses.add(at)
            self._used_bytes += len(msgspec.msgpack.encode(given[name]))
            if self._used_bytes > limits.MIB:
                cause = "the parameters are past the limit of 1 MiB, counted at each use"
                raise Mistake(at, LIMIT, cause, "Split the query.")
        return given[name]

    def text(self, at: Node, what: str, max_bytes: int = limits.MAX_QUERY_BYTES) -> str:
        value = self.value(at)
        if type(value) is not str:
            cause = f"{what} {wrong_kind('text', value).cause}"
            raise Mistake(at, "CAL-E020", cause, 'Put text between quotes: "john".')
        if not value.strip():
            raise Mistake(at, "CAL-E020", f"{what} is empty", "Give some text, or leave it out.")
        if len(value.encode()) > max_bytes:
            cause = f"{what} is longer than the limit of {max_bytes:,} bytes"
            raise Mistake(at, LIMIT, cause, "Shorten it.")
        return value

    def whole_number(self, at: Node, what: str, low: int, high: int) -> int:
        value, advice = self.value(at), f"Give a whole number from {low} to {high:,}."
        if type(value) is not int or value < low:
            raise Mistake(at, "CAL-E006", f"{what} cannot be {value!r:.40}", advice)
        if value > high:
            raise Mistake(at, LIMIT, f"{what} is above the limit of {high:,}", advice)
        return value

    def address(self, at: Node, value: Any = None) -> Address:
        if value is None:
            value = at.text if at.kind == "NUMBER" else self.value(at)
        return _address(at, value)

    def span(self, at: Node, value: Any = None) -> times.Span:
        value = self.value(at) if value is None else value
        try:
            if type(value) is str:
                return times.of_text(value, self.now_ms)
            if type(value) in (int, float) and abs(value) < 2**53:
                return times.of_number(value)
            raise InvalidArgument(f"{value!r:.40} is not a time")
        except InvalidArgument as error:
            raise Mistake(at, "CAL-E020", error.cause.partition(";")[0], _TIMES) from None


def _number(at: Node) -> int | float:
    if found := _NUMBER.fullmatch(at.text):
        number = float(at.text) if found[1] else int(at.text)
        if abs(number) < 2**63:
            return number
    advice = f'Write one such as 42 or 0.8. A date or a name goes in quotes: "{at.text[:40]}".'
    raise Mistake(at, "CAL-E006", f"{quoted(at.text)} is not a number", advice)


def _address(at: Node, given: Any) -> Address:
    if type(given) is str and (found := _ADDRESS.fullmatch(given[:80].lower())):
        return Address(at, found[1])
    advice = "Write sha256: and 8 to 64 hex digits."
    raise Mistake(at, "CAL-E015", f"{given!r:.80} is not an address", advice)
