"""What mem0's `get_all` returns, saved as JSON: one reply, several, or just their memories."""

import json
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from typing import Any, BinaryIO

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.formats.entries import Entry, located
from grainmesh_api.formats.moving.json_stream import JsonStream
from grainmesh_api.formats.moving.move import Move, Record, entries_of
from grainmesh_api.values import epoch_ms

_DEFAULT_TOP_K = 20
_DAY_MS = 24 * 3600 * 1000
_OF_A_PAGE = ("count", "next", "previous")
_EXPECTED = (
    "is neither a reply of mem0's get_all, saved with json.dump, nor one of its memories; "
    "Grainmesh's own grains go one on each line of a .jsonl file"
)


def read(file: BinaryIO, move: Move) -> Iterator[Entry]:
    stream = JsonStream(file)
    while True:
        yield from _anything(stream, move, 0)
        if not stream.peek():
            return


def _anything(stream: JsonStream, move: Move, depth: int) -> Iterator[Entry]:
    opening, place = stream.peek(), stream.place
    if opening == "[" and depth < 2:
        for _ in stream.items():
            yield from _anything(stream, move, depth + 1)
        return
    if opening != "{":
        if opening not in ("[", ""):
            stream.value()  # names the fault if it is not even JSON
        raise located(place, InvalidArgument(_EXPECTED, reason="ERR_FORMAT"))
    reply, others = None, {}
    for key in stream.keys():  # noqa: SIM118
        if key in others or (key == "results" and reply):
            raise located(place, InvalidArgument(f"has the key {key!r:.80} twice in one object"))
        if key == "results":
            reply = _Reply(move, place)
            for _ in stream.items():
                stream.peek()
                yield from reply.memory(stream.place, stream.value())
        else:
            others[key] = stream.value()
    if reply:
        yield from reply.finish(others)
    elif "memory" in others:
        yield from _Reply(move, place).memory(place, others)
    else:
        raise located(place, InvalidArgument(_EXPECTED, reason="ERR_FORMAT"))


class _Reply:
    def __init__(self, move: Move, place: str) -> None:
        self._move, self._place = move, place
        self._memories = 0
        self._owners: set[tuple[str, str | None]] = set()
        self._latest_ms = 0

    def memory(self, line: str, data: Any) -> Iterator[Entry]:
        record = Record(data, line, "memory", "id", self._move)
        ids = {kind: record.rest.get(f"{kind}_id") for kind in ("user", "agent", "app", "run")}
        namespace = self._move.namespace_of(record, **ids)
        fields: dict[str, Any] = record.times() | {
            "source_type": "mem0",
            "content": record.prose("memory"),
            "user_id": None if ids["user"] is None else str(record.rest.pop("user_id")),
            "run_id": record.take("run_id", str),
            "role": record.take("role", str),
            "context": record.take("metadata", dict),
            "tags": _categories(record),
            "valid_to": _expiry(record),
        }
        self._memories += 1
        self._owners.add((namespace, fields["user_id"]))
        self._latest_ms = max(self._latest_ms, fields["system_valid_from"])
        return entries_of(record, namespace, "event", fields)

    def finish(self, others: dict[str, Any]) -> Iterator[Entry]:
        if others.get("next"):
            self._move.report("Perhaps not in the file: pages that follow a reply", self._place)
        elif self._memories == _DEFAULT_TOP_K and "count" not in others:
            what = "Perhaps not in the file: memories past the 20 that get_all gives without top_k"
            self._move.report(what, self._place)
        for key, value in others.items():
            if key == "relations" and type(value) is list:
                for relation in value:
                    yield from self._relation(relation)
            elif value and key not in _OF_A_PAGE:
                self._move.report("Left out: other parts of a reply", f"{self._place}, {key!r:.80}")

    def _relation(self, data: Any) -> Iterator[Entry]:
        """From the graph of mem0 1.x, which names no owner, so it is that of the reply."""
        parts = ("source", "relationship", "target")
        triple = [data.get(part) for part in parts] if type(data) is dict else []
        if len(self._owners) != 1 or not (triple and all(triple)):
            what = "Left out: relations that lack a part, or whose reply has no single owner"
            self._move.report(what, self._place)
            return
        [(namespace, user_id)] = self._owners
        named = data | {"id": json.dumps(triple)}
        record = Record(named, self._place, "relation", "id", self._move)
        fields = {
            **dict(zip(("subject", "relation", "object"), map(record.text, parts), strict=True)),
            **dict.fromkeys(("created_at", "system_valid_from"), self._latest_ms),
            "source_type": "mem0:relation",
            "user_id": user_id,
        }
        yield from entries_of(record, namespace, "belief", fields)


def _categories(record: Record) -> list[str] | None:
    given = record.rest.get("categories")
    is_text = type(given) is list and all(type(item) is str for item in given)
    return record.take("categories", list) or None if is_text else None


def _expiry(record: Record) -> int | None:
    """mem0 shows a memory until its last day has ended in UTC."""
    try:
        last_day = date.fromisoformat(str(record.rest.get("expiration_date")))
    except ValueError:
        return record.instant("expiration_date")
    del record.rest["expiration_date"]
    return epoch_ms(datetime.combine(last_day, time(), UTC)) + _DAY_MS
