"""Grain fields, filters and vectors as they are typed on a command line."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.formats.jsonl import MAX_LINE_BYTES, decode_text
from grainmesh_api.formats.strict_json import parse_json
from grainmesh_api.grain import Grain
from grainmesh_api.schema import Field, Shape, type_named, type_of
from grainmesh_api.values import wrong_kind


def json_argument(name: str, text: str | None) -> Any:
    try:
        return None if text is None else parse_json(text)
    except InvalidArgument as error:
        raise error.within(name) from None


def parse_fields(kind: Shape, words: Sequence[str]) -> dict[str, Any]:
    """Each word is a JSON object, `-` for one on standard input, or name=value. The last wins."""
    fields: dict[str, Any] = {}
    for word in words:
        fields.update(_pairs(kind, word))
    return fields


def parse_values(words: Sequence[str]) -> dict[str, Any]:
    """The same for names that nothing declares."""
    return parse_fields(Shape(()), words)


def fields_of(type_name: str, words: Sequence[str]) -> dict[str, Any]:
    return parse_fields(type_named(type_name), words)


def changes_to(grain: Grain, words: Sequence[str]) -> dict[str, Any]:
    return parse_fields(type_of(grain.blob[2]), words)


def _pairs(kind: Shape, word: str) -> Iterator[tuple[str, Any]]:
    if word == "-" or word.lstrip().startswith(("{", "[")):
        yield from _object(word).items()
        return
    name, equals, text = word.partition("=")
    if not (name and equals):
        raise InvalidArgument(f"{word!r:.80} is not name=value, a JSON object or -")
    try:
        yield name, _value(kind.accepted.get(name), text)
    except InvalidArgument as error:
        raise error.within(name[:80]) from None


def _object(word: str) -> dict[str, Any]:
    try:
        text = decode_text(sys.stdin.buffer.read(MAX_LINE_BYTES + 1)) if word == "-" else word
        fields = parse_json(text)
        if type(fields) is not dict:
            raise wrong_kind("a JSON object", fields)
    except InvalidArgument as error:
        raise error.within("standard input" if word == "-" else "fields") from None
    return fields


def _value(field: Field | None, text: str) -> Any:
    """A field of text takes the value as typed, so that subject=42 is not a number."""
    if field and not field.repeated:
        textual = field.rule.text_or_map and not text.startswith("{")
        if field.kind == "text" or textual:
            return text
    try:
        return parse_json(text)
    except InvalidArgument as error:
        if error.reason != "ERR_JSON" or text.startswith(("{", "[")):
            raise
        return text
