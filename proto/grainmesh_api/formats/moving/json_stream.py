"""Walks JSON of any size, with only one value of it in memory at a time."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from grainmesh_api import limits
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.formats.entries import located
from grainmesh_api.formats.strict_json import past_a_limit, unique_keys

_CHUNK_BYTES = 256 * 1024
_MAX_VALUE_CHARACTERS = 16 * limits.MIB
_NUMBER_TAIL = 3  # "1e+" is a whole value, 1, until its exponent has been read too
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")  # files that were joined have a BOM each
# It takes NaN, which Python's json.dump writes, so that only the field that has it is lost.
_DECODER = json.JSONDecoder(object_pairs_hook=unique_keys)


class JsonStream:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._decode = codecs.getincrementaldecoder("utf-8")().decode
        self._text, self._at, self._line = "", 0, 1

    @property
    def place(self) -> str:
        return f"line {self._line}"

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while True:
            self._advance(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        try:
            value, end = self._parse()
        except InvalidArgument as error:
            raise located(self.place, error) from None
        except (ValueError, RecursionError) as error:
            raise located(self.place, past_a_limit(error)) from None
        self._advance(end)
        return value

    def items(self) -> Iterator[None]:
        """Stops before each item of an array, which the caller must read."""
        return self._members("[", "]")

    def keys(self) -> Iterator[str]:
        """Stops before each value of an object, which the caller must read."""
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                self._take('"')
            key = self.value()
            self._take(":")
            yield key

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() == closing:
            self._take(closing)
            return
        yield
        while self._take(",", closing) == ",":
            yield

    def _take(self, *wanted: str) -> str:
        found = self.peek()
        if found not in wanted:
            has = repr(found) if found else "ends"
            cause = f"is not valid JSON: {has} where {' or '.join(map(repr, wanted))} should be"
            raise located(self.place, InvalidArgument(cause, reason="ERR_JSON"))
        self._at += 1
        return found

    def _parse(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                if end + _NUMBER_TAIL <= len(self._text) or not self._read_more():
                    return value, end
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
                if is_cut and len(self._text) - self._at > _MAX_VALUE_CHARACTERS:
                    raise limits.exceeded("has a record above the limit of 16 MiB") from None
                if not (is_cut and self._read_more()):
                    self._advance(error.pos)
                    cause = f"is not valid JSON: {error.msg.removesuffix(' at')}"
                    raise InvalidArgument(cause, reason="ERR_JSON") from None

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """At least doubles what is held, so that a long value is parsed only a few times."""
        raw = self._file.read(max(_CHUNK_BYTES, len(self._text) - self._at))
        try:
            more = self._decode(raw, not raw)
        except UnicodeDecodeError:
            cause = "is not UTF-8; save it as UTF-8, not UTF-16 or ANSI"
            raise InvalidArgument(cause, reason="ERR_ENCODING") from None
        if raw:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(raw)
