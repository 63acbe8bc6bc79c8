"""Checkpoints and their pending writes as State grains.

Each grain is dated by its checkpoint's id, so the indexes list a thread in LangGraph's order, with
a checkpoint's writes beside it. Its content is bytes in fields of our own, which are neither
normalized, searched nor embedded.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any, Literal, NamedTuple

import msgspec

from grainmesh.langgraph.space import FIELDS_BYTES, Space, batches, term
from grainmesh_api import calls, codec, limits
from grainmesh_api.codec import Draft
from grainmesh_api.errors import Error
from grainmesh_api.filters import Condition, Where
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.schema import COMMON, TYPE_KEY, TYPES

Kind = Literal["checkpoint", "writes", "part"]

_LABEL, _BODY = "langgraph_label", "langgraph_body"
_STATE = TYPES["state"]
_CONTEXT, _THREAD, _LINE, _RUN, _TAGS = (
    COMMON.fields[name].key for name in ("context", "session_id", "entity_id", "run_id", "tags")
)
ANY_ENTRY = {"type": "state", "entity_id": {"exists": True}}

# A longer body lies apart, so that looking for one checkpoint never reads much of another.
_INLINE_BYTES = 128 * 1024
_PART_BYTES = limits.MAX_GRAIN_BYTES - 16 * FIELDS_BYTES
_UUID6 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-6([0-9a-f]{3})-")
_UUID_EPOCH_MS = 12_219_292_800_000  # from 1582 to 1970


class Place(NamedTuple):
    thread: str
    ns: str
    id: str


class Label(msgspec.Struct, array_like=True):
    kind: Kind
    place: Place
    run: str  # the term of a checkpoint's run_id
    parts: int  # how many a body has that lies apart; in a part, its own number
    # An entry's parts are tagged with this. It also lets a deleted checkpoint, whose address has a
    # tombstone, be stored again.
    nonce: str


class Entry(msgspec.Struct):
    hash: str
    time_ms: int
    label: Label
    body: bytes


class Saved(msgspec.Struct):
    """All that is stored at one place, oldest first. Writes can land before their checkpoint."""

    place: Place
    checkpoints: list[Entry]
    writes: list[Entry]


_encode = msgspec.msgpack.Encoder().encode
_decode_label = msgspec.msgpack.Decoder(Label).decode


def time_of(checkpoint_id: str) -> int:
    """LangGraph's ids are UUIDs of version 6. Others share one time, and are sorted when read."""
    if not (found := _UUID6.match(checkpoint_id)):
        return 0
    time_ms = int("".join(found.groups()), 16) // 10_000 - _UUID_EPOCH_MS
    return min(max(time_ms, 0), codec.LATEST_MS)


def of_thread(thread: str) -> dict[str, Any]:
    return {"session_id": term(thread)}


def of_line(thread: str, ns: str) -> dict[str, Any]:
    """The entries of one graph or subgraph in a thread, without their parts."""
    return {"entity_id": term(thread, ns)}


@lru_cache(maxsize=1024)
def _terms_of(thread: str, ns: str) -> tuple[str, str]:
    return term(thread), term(thread, ns)


def _draft(space: Space, label: Label, body: bytes | memoryview) -> Draft:
    thread, line = _terms_of(*label.place[:2])
    payload = {
        TYPE_KEY: _STATE.name,
        codec.NAMESPACE: space.name,
        codec.CREATED_AT: time_of(label.place.id),
        _CONTEXT: {},
        _THREAD: thread,
        _LABEL: _encode(label),
        _BODY: body,
    }
    payload |= {_TAGS: [label.nonce]} if label.kind == "part" else {_LINE: line}
    if label.run:
        payload[_RUN] = label.run
    return Draft(codec.pack(_STATE.code, payload))


def drafts_of(
    space: Space, kind: Kind, place: Place, body: bytes, run: str = ""
) -> Iterator[Draft]:
    """The parts come first, so nothing is visible until all of it is stored."""
    starts = range(0, len(body) if len(body) > _INLINE_BYTES else 0, _PART_BYTES)
    nonce = os.urandom(12).hex()
    for number, start in enumerate(starts):
        piece = memoryview(body)[start : start + _PART_BYTES]
        yield _draft(space, Label("part", place, run, number, nonce), piece)
    yield _draft(space, Label(kind, place, run, len(starts), nonce), b"" if starts else body)


def store(space: Space, drafts: Iterable[Draft]) -> None:
    for batch in batches(drafts, lambda draft: (1, len(draft.blob))):
        space.call(calls.Add(space.name, batch))


def _entry_of(grain: Grain) -> Entry | None:
    payload = shared_payload(grain)
    if _LABEL not in payload:
        return None
    label = _decode_label(payload[_LABEL])
    return Entry(grain.hash, payload[codec.CREATED_AT], label, payload[_BODY])


def scan(space: Space, where: Where, page_size: int = limits.MAX_PAGE_RESULTS) -> Iterator[Entry]:
    grains = space.db.scan(where=where, page_size=page_size, namespace=space.name)
    return filter(None, map(_entry_of, grains))


def by_place(entries: Iterable[Entry]) -> Iterator[Saved]:
    """From entries that come newest first, by falling checkpoint id."""
    for _, moment in groupby(entries, lambda entry: entry.time_ms):
        found: dict[Place, Saved] = {}
        for entry in reversed(list(moment)):
            kind, place = entry.label.kind, entry.label.place
            if kind != "part":
                saved = found.setdefault(place, Saved(place, [], []))
                (saved.checkpoints if kind == "checkpoint" else saved.writes).append(entry)
        yield from sorted(found.values(), key=lambda saved: saved.place.id, reverse=True)


def at(space: Space, place: Place) -> Saved | None:
    where = of_line(place.thread, place.ns) | {"created_at": time_of(place.id)}
    found = by_place(scan(space, where))
    return next((saved for saved in found if saved.place == place and saved.checkpoints), None)


@lru_cache(maxsize=1024)
def _selection_of(thread: str, ns: str) -> calls.Selection:
    return calls.Selection(None, Condition("entity_id", "eq", term(thread, ns)))


def latest(space: Space, thread: str, ns: str) -> Saved | None:
    # A recall is cached by the node, and two entries show whether the newest stands alone.
    hits = space.call(calls.Recall(space.name, "", _selection_of(thread, ns), 2, "hybrid", None))
    if not hits:
        return None
    newest = _entry_of(hits[0].grain)
    last = hits[-1].grain
    next_ms = codec.created_ms(last.blob, shared_payload(last)) if len(hits) > 1 else None
    if newest and newest.label.kind == "checkpoint" and newest.time_ms != next_ms:
        return Saved(newest.label.place, [newest], [])
    found = by_place(scan(space, of_line(thread, ns), 8))
    return next((saved for saved in found if saved.checkpoints), None)


def body_of(space: Space, entry: Entry) -> bytes | None:
    """None if the entry was deleted while it was being read."""
    if not entry.label.parts:
        return entry.body
    parts = {part.label.parts: part.body for part in scan(space, {"tags": entry.label.nonce})}
    if len(parts) == entry.label.parts:
        return b"".join(parts[number] for number in range(len(parts)))
    if space.db.get_many([entry.hash], namespace=space.name) == [None]:
        return None
    thread, _, id = entry.label.place
    cause = f"a part of the checkpoint {id} of the thread {thread!r} was erased; delete the thread"
    raise Error(cause, reason="ERR_INTEGRITY")


def erase(space: Space, entries: Iterable[Entry]) -> None:
    """If this is cut short, each checkpoint that is left is whole, with its ancestors."""
    hashes: dict[Kind, list[str]] = {"checkpoint": [], "writes": [], "part": []}
    for entry in entries:
        hashes[entry.label.kind].append(entry.hash)
    space.erase([hash for of_kind in hashes.values() for hash in of_kind])
