"""The text that stands for a grain in search. Each type lists its fields in grain.proto."""

from typing import Any

from grainmesh_api.payload import Payload
from grainmesh_api.schema import COMMON, type_of

_EMBEDDING_TEXT = COMMON.fields["embedding_text"].key


def _gather(value: Any, parts: list[str]) -> None:
    kind = type(value)
    if kind is str:
        parts.append(value)
    elif kind is list:
        for item in value:
            _gather(item, parts)
    elif kind is dict:
        if value.get("type") == "text" and type(value.get("text")) is str:
            parts.append(value["text"])  # a content block, whose keys say nothing
            return
        for key, item in value.items():
            parts.append(key)
            _gather(item, parts)
    elif kind is int or kind is float:
        parts.append(str(value))


def _own_text(code: int, payload: Payload) -> str:
    parts: list[str] = []
    for key in type_of(code).text_keys:
        if key not in payload:
            continue
        if type(value := payload[key]) is str:
            parts.append(value)
        else:
            _gather(value, parts)
    return " ".join(parts)


def keyword_text(code: int, payload: Payload) -> str:
    text, chosen = _own_text(code, payload), payload.get(_EMBEDDING_TEXT)
    return f"{text} {chosen}" if type(chosen) is str else text


def embedding_text(code: int, payload: Payload) -> str:
    chosen = payload.get(_EMBEDDING_TEXT)
    return (chosen if type(chosen) is str and chosen else _own_text(code, payload)).strip()
