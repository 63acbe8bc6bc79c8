"""What `engrava snapshot` writes: a header, then thoughts, edges, embeddings and actions."""

import base64
import json
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from grainmesh_api import codec
from grainmesh_api.calls import Use
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.formats.entries import Entry, located
from grainmesh_api.formats.moving.json_stream import JsonStream
from grainmesh_api.formats.moving.move import Move, Record, entries_of
from grainmesh_api.formats.scratch import scratch_database
from grainmesh_api.formats.strict_json import parse_json
from grainmesh_api.values import check_packed_vector

# For each table, the column that names the thought that a row is looked up by.
_TABLES = {
    "thought": "thought_id",
    "edge": "from_thought_id",
    "embedding": "owner_id",
    "action": "source_thought_id",
}
_SCHEMA = """
    CREATE TABLE rows (kind, thought, line, data);
    CREATE INDEX by_thought ON rows (thought, kind);
    CREATE TABLE carried (thought PRIMARY KEY, address, namespace, user_id, created_at, changed_at);
"""
_PRIORITIES = ("P1", "P2", "P3", "P4")


class _Thought(NamedTuple):
    address: str
    namespace: str
    user_id: str | None
    created_at: int
    changed_at: int


def read(file: BinaryIO, move: Move) -> Iterator[Entry]:
    # A thought's vector and actions come far behind it, so the rows are joined on disk.
    with scratch_database() as rows:
        rows.executescript(_SCHEMA)
        snapshot = _Snapshot(rows, move)
        snapshot.load(JsonStream(file))
        yield from snapshot.entries()


class _Snapshot:
    """Ids and rows are held as JSON, in which any text is ASCII."""

    def __init__(self, rows: sqlite3.Connection, move: Move) -> None:
        self._rows, self._move = rows, move
        self._model: object = None
        self._dimensions = move.dimensions

    def load(self, stream: JsonStream) -> None:
        while stream.peek():
            place, line = stream.place, stream.value()
            kind = line.get("_type") if type(line) is dict else None
            if kind == "metadata":
                self._model = line.get("embedding_model_name")
            elif type(kind) is not str or type(data := line.get("data")) is not dict:
                cause = 'is not a line of an Engrava snapshot, which has "_type" and "data"'
                raise located(place, InvalidArgument(cause, reason="ERR_FORMAT"))
            elif kind in _TABLES:
                row = (kind, json.dumps(data.get(_TABLES[kind])), place, json.dumps(data))
                self._rows.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", row)
            else:
                self._move.report("Left out: records of an unknown type", f"{place}, {kind!r:.80}")

    def entries(self) -> Iterator[Entry]:
        for kind, convert in (
            ("thought", self._thought),
            ("edge", self._edge),
            ("action", self._action),
        ):
            query = "SELECT line, data FROM rows WHERE kind = ? ORDER BY rowid"
            for line, data in self._rows.execute(query, [kind]):
                yield from convert(Record(json.loads(data), line, kind, f"{kind}_id", self._move))
        for (line,) in self._rows.execute(
            "SELECT line FROM rows WHERE kind = 'embedding' "
            "AND thought NOT IN (SELECT thought FROM carried)"
        ):
            self._move.report("Left out: vectors whose thought is missing", line)

    def _rows_of(self, thought: str, kind: str) -> Iterator[dict[str, Any]]:
        query = "SELECT data FROM rows WHERE thought = ? AND kind = ?"
        return (
            json.loads(data) for (data,) in self._rows.execute(query, [json.dumps(thought), kind])
        )

    def _carried(self, thought: object) -> _Thought | None:
        query = "SELECT * FROM carried WHERE thought = ?"
        row = self._rows.execute(query, [json.dumps(thought)]).fetchone()
        return _Thought(*row[1:]) if row else None

    def _thought(self, record: Record) -> Iterator[Entry]:
        metadata = _take_map(record, "metadata_json")
        owners = {"user": _as_id(metadata.get("user_id")), "owner": _as_id(metadata.get("owner"))}
        namespace = self._move.namespace_of(record, **owners)
        kind, own = _typed(record)
        use = self._use(record)
        provenance = _take_map(record, "provenance")
        if provenance := {key: value for key, value in provenance.items() if value is not None}:
            record.rest["provenance"] = provenance
        session_id = provenance.get("session_id")
        fields = record.times() | own
        fields |= {
            "source_type": "engrava:thought",
            "subject": (record.take("essence", str) or "").lstrip("\ufeff") or None,
            "confidence": record.share("confidence"),
            "context": metadata,
            "user_id": owners["user"],
            "session_id": session_id if type(session_id) is str else None,
            "derived_from": self._sources(record, namespace),
            "valid_from": record.instant("valid_from"),
            "valid_to": _end(record, fields["system_valid_from"]),
        }
        if record.rest.get("pinned") or record.rest.get("visibility") == "private":
            record.report("Kept, but without effect here: pinned, and private visibility")
        for entry in entries_of(record, namespace, kind, fields):
            draft = entry.transfer.draft
            assert draft
            draft.vector, entry.transfer.use = self._vector(record), use
            known = (fields["user_id"], fields["created_at"], fields["system_valid_from"])
            row = (json.dumps(record.id), codec.address_of(draft.blob), namespace, *known)
            self._rows.execute("INSERT OR REPLACE INTO carried VALUES (?, ?, ?, ?, ?, ?)", row)
            yield entry

    def _sources(self, record: Record, namespace: str) -> list[str] | None:
        ids = _parsed(record.rest.get("consolidated_from"))
        found = [self._carried(id) for id in ids] if type(ids) is list else []
        sources = [each.address for each in found if each and each.namespace == namespace]
        if len(sources) < len(found):
            record.report("Kept as ids, without links: sources that are missing or another owner's")
        return sources or None

    def _use(self, record: Record) -> Use | None:
        """These lie beside the grain, or each read in Engrava would make it another one."""
        if record.rest.pop("access_count", 0):
            record.report("Left out: counts of reads, which Grainmesh does not keep")
        ends = [action.get("status") for action in self._rows_of(record.id, "action")]
        use = Use(
            ends.count("CONFIRMED"), ends.count("FAILED"), record.time("last_accessed_at") or 0
        )
        return None if use == Use() else use

    def _vector(self, record: Record) -> bytes | None:
        vector = None
        for row in self._rows_of(record.id, "embedding"):
            model = row.get("model_name")
            self._model = self._model or model
            wanted = self._model if self._move.embedder == "none" else self._move.embedder
            if _short_name(model) != _short_name(wanted):
                record.report(f"Left out: vectors of another model than {wanted!r:.200}")
                continue
            try:
                packed = base64.b64decode(row.get("vector_blob", ""), validate=True)
                check_packed_vector(packed)
            except TypeError, ValueError, InvalidArgument:
                record.report("Left out: vectors that are damaged or all zeros")
                continue
            self._dimensions = self._dimensions or len(packed) // 4
            if len(packed) // 4 != self._dimensions:
                record.report(f"Left out: vectors that do not have {self._dimensions} dimensions")
            elif vector:
                record.report("Left out: further vectors of one thought")
            else:
                vector = packed
        return vector

    def _edge(self, record: Record) -> Iterator[Entry]:
        """A belief about two addresses. Unlike links within grains, those can form a cycle."""
        source, target = (self._carried(record.rest.get(f"{e}_thought_id")) for e in ("from", "to"))
        if not (source and target):
            record.report("Left out: edges whose thought is missing")
        elif source.namespace != target.namespace:
            record.report("Left out: edges between the thoughts of different owners")
        else:
            fields = _borrowed(source, target) | {
                "source_type": "engrava:edge",
                "subject": source.address,
                "relation": record.text("edge_type").lower(),
                "object": target.address,
                "confidence": record.share("weight"),
                "context": _take_map(record, "metadata_json"),
                "valid_from": record.instant("valid_from"),
                "valid_to": record.instant("valid_until"),
            }
            yield from entries_of(record, source.namespace, "belief", fields)

    def _action(self, record: Record) -> Iterator[Entry]:
        thought = self._carried(record.rest.get("source_thought_id"))
        if not thought:
            record.report("Left out: actions whose thought is missing")
            return
        status = record.text("status").lower()
        fields = _borrowed(thought) | {
            "source_type": "engrava:action",
            "tool_name": record.text("action_type").lower(),
            "content": record.prose("intent"),
            "action_status": status,
            "is_error": {"confirmed": False, "failed": True}.get(status),
            "related_to": [{"hash": thought.address, "relation_type": "causal"}],
            "context": _take_map(record, "raw_metrics_json"),
        }
        yield from entries_of(record, thought.namespace, "action", fields)


def _typed(record: Record) -> tuple[str, dict[str, Any]]:
    """A BELIEF is free text and no triple, so it is an event like the rest."""
    content, rest = record.prose("content"), record.rest
    if rest.get("thought_type") == "REFLECTION":
        return "reasoning", {"conclusion": content}
    if rest.get("thought_type") != "TASK":
        return "event", {"content": content}
    state = {"DONE": "satisfied", "ARCHIVED": "suspended"}.get(str(rest.get("lifecycle_status")))
    priority = (
        _PRIORITIES.index(rest["priority"]) + 1 if rest.get("priority") in _PRIORITIES else None
    )
    return "goal", {"description": content, "goal_state": state, "priority": priority}


def _end(record: Record, changed_at: int) -> int | None:
    """The first time from which Engrava's searches would leave the thought out."""
    read = {key: record.instant(key) for key in ("valid_until", "expires_at", "archived_at")}
    ends = {key: ms for key, ms in read.items() if ms is not None}
    record.rest |= ends  # one field cannot tell which it was
    archived_at = ends.pop("archived_at", changed_at)
    if record.rest.get("lifecycle_status") == "ARCHIVED":
        ends["archived_at"] = archived_at
    return min(ends.values(), default=None)


def _borrowed(*thoughts: _Thought) -> dict[str, Any]:
    """Edges and actions have no time or owner but those of their thoughts."""
    created_at = max(thought.created_at for thought in thoughts)
    return {
        "created_at": created_at,
        "timestamp_ms": created_at,
        "system_valid_from": max(thought.changed_at for thought in thoughts),
        "user_id": thoughts[0].user_id or thoughts[-1].user_id,
    }


def _as_id(value: object) -> str | None:
    """Metadata is free-form, so an owner may be any value."""
    return value if value is None or isinstance(value, str) else json.dumps(value, sort_keys=True)


def _parsed(text: object) -> Any:
    with suppress(InvalidArgument):
        return parse_json(text) if isinstance(text, str) else None
    return None


def _take_map(record: Record, key: str) -> dict[str, Any]:
    """NaN stays for now: the map may name the owner, even if no grain can hold it."""
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        if type(found := json.loads(record.rest[key])) is dict:
            del record.rest[key]
            return found
    return {}


def _short_name(model: object) -> str:
    """Without its publisher, folder or endpoint, since one model goes by several of those."""
    return str(model).rstrip("/").rpartition("#")[2].rpartition("/")[2].casefold()
