"""A store's items as State grains, keyed by their LangGraph namespace and key.

An item has one grain, with its value and its first indexed text. Each further text has a grain
under the same key, since a grain has one vector and an item ranks by its best.
"""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from langgraph.store.base import PutOp, SearchItem

from grainmesh.langgraph.space import FIELDS_BYTES, term
from grainmesh_api import limits
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.grain import Grain
from grainmesh_api.values import Canonicalizer, canonical_text

ITEM = "langgraph_item"
TEXTS = "langgraph_texts"  # how many grains the item has
WITH_VALUE = {f"extra.{ITEM}": {"exists": True}}


def key_of(namespace: Sequence[str], key: str) -> str:
    return term(*namespace, key)


def under(prefix: Sequence[str]) -> dict[str, Any]:
    return {"tags": term(*prefix)}


def survives(value: Any) -> bool:
    """Whether a grain's field gives it back as it is: not so text outside NFC, or a NaN."""
    try:
        return bool(Canonicalizer().value(value) == value)
    except InvalidArgument:
        return False


def words_of(value: Any) -> Iterator[str]:
    """All of a value as text for Grainmesh's own search, to which JSON's escapes are noise."""
    if isinstance(value, Mapping):
        value = value.items()
    elif not isinstance(value, list | tuple):
        yield from () if value is None or isinstance(value, bytes) else (str(value),)
        return
    for part in value:
        yield from words_of(part)


def searchable(text: str, max_bytes: int) -> str:
    """Its start, as a grain or a query can hold it. Any text will do, since users write it."""
    start = text[:max_bytes].encode(errors="ignore").decode().lstrip("\ufeff")
    try:
        start = canonical_text(start)
    except InvalidArgument:  # for its hundreds of marks on one letter
        unmarked = "".join(char for char in start if unicodedata.category(char)[0] != "M")
        start = canonical_text(unmarked.lstrip("\ufeff"))
    return start.encode()[:max_bytes].decode(errors="ignore")


class Packed:
    """An item as plain fields where those keep it exactly, and otherwise as MessagePack."""

    def __init__(self, op: PutOp) -> None:
        if not isinstance(op.value, Mapping):
            raise InvalidArgument(f"must be a map, not a {type(op.value).__name__}", field="value")
        item = {"namespace": list(op.namespace), "key": op.key, "value": dict(op.value)}
        plain = survives(item)
        try:
            packed = msgspec.msgpack.encode(Canonicalizer().value(item) if plain else item)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise InvalidArgument(f"is not plain data ({error})", field="value") from None
        self._op = op
        self._item = item if plain else packed
        self._room_bytes = limits.MAX_GRAIN_BYTES - FIELDS_BYTES - len(packed)
        if self._room_bytes < 0:
            raise limits.exceeded("is larger than the limit of 1,020 KiB", "value")

    def states(
        self, texts: Sequence[str], vectors: Mapping[str, list[float]]
    ) -> list[dict[str, Any]]:
        """The one with the value comes last, and so is the newest."""
        namespace = self._op.namespace
        shared = {
            "context": {},
            "entity_id": key_of(namespace, self._op.key),
            "tags": [term(*namespace[:depth]) for depth in range(len(namespace) + 1)],
        }
        own = {ITEM: self._item, TEXTS: len(texts) or 1}
        first, *others = texts or [""]
        return [
            *(_state(shared, text, vectors, limits.MAX_GRAIN_BYTES // 2) for text in others),
            _state(shared | own, first, vectors, self._room_bytes // 2),
        ]


def _state(
    fields: dict[str, Any], text: str, vectors: Mapping[str, list[float]], room_bytes: int
) -> dict[str, Any]:
    """The room is half of what is free, since a deep namespace has many tags."""
    vector = vectors.get(text)
    return {
        "fields": fields | {"embedding_text": searchable(text, room_bytes) or None},
        "vector": vector if vector is not None and any(vector) else None,
    }


def item_of(grain: Grain, score: float | None = None) -> SearchItem:
    item = grain.fields[ITEM]
    if type(item) is bytes:
        item = msgspec.msgpack.decode(item)
    stored = datetime.fromtimestamp(grain.fields["created_at"] / 1000, UTC)
    return SearchItem(tuple(item["namespace"]), item["key"], item["value"], stored, stored, score)
