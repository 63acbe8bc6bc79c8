"""Engrava. It has no namespaces, so its searches are right only with a file for each."""

import uuid
from datetime import UTC, datetime
from typing import Any

import aiosqlite
import engrava  # type: ignore[import-not-found]

from .adapter import HITS, NEWEST, Adapter, Fields, Grains, Place, text_of

_TYPES = {"belief": engrava.ThoughtType.BELIEF, "event": engrava.ThoughtType.OBSERVATION}
_SELECT = "SELECT thought_id, thought_type, content, source, created_at FROM thought"


def _thought(namespace: str, grain_type: str, fields: Fields) -> Any:
    return engrava.ThoughtRecord(
        thought_id=str(uuid.uuid4()),
        thought_type=_TYPES[grain_type],
        essence="-",  # it may not be empty, and any text here would be indexed twice
        content=text_of(fields),
        priority=engrava.Priority.P3,
        lifecycle_status=engrava.LifecycleStatus.ACTIVE,
        source=f"{namespace}/{fields.get('subject', '')}",
        created_at=datetime.fromtimestamp(fields["created_at"] / 1000, UTC).isoformat(),
    )


async def _open(path: str) -> tuple[Any, Any]:
    connection = await aiosqlite.connect(path)
    connection.row_factory = aiosqlite.Row
    # Its own default, NORMAL, acknowledges a write before the sync.
    await connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
    core = engrava.SqliteEngravaCore(connection)
    await core.ensure_schema()
    await connection.executescript(
        "CREATE INDEX IF NOT EXISTS by_source ON thought(source, created_at)"
    )
    return core, connection


class Store(Adapter):
    async def open(self, place: Place) -> None:
        paths = place.files()
        self._files = {path: await _open(path) for path in set(paths.values())}
        self._cores = {name: self._files[path][0] for name, path in paths.items()}
        self._connections = {name: self._files[path][1] for name, path in paths.items()}

    async def close(self) -> None:
        for _, connection in self._files.values():
            await connection.close()

    def identify(self, record: Any) -> tuple[str, str]:
        fields = dict(record)
        return fields["thought_id"], fields["content"]

    async def add(self, namespace: str, grain_type: str, fields: Fields) -> Any:
        thought = _thought(namespace, grain_type, fields)
        return (await self._cores[namespace].create_thought(thought)).thought_id

    async def add_batch(
        self, namespace: str, grains: Grains, vectors: list[list[float]] | None
    ) -> list[str]:
        core = self._cores[namespace]
        async with core.suspend_auto_commit():
            stored = await core.bulk_store([_thought(namespace, *grain) for grain in grains])
            for thought, vector in zip(stored, vectors or (), strict=False):
                await core.store_embedding(thought.thought_id, vector)
        return [thought.thought_id for thought in stored]

    async def get(self, namespace: str, grain_type: str, id: str) -> Any:
        return [await self._cores[namespace].get_thought(id)]

    async def newest(self, namespace: str, subject: str) -> Any:
        """Its API cannot ask this, so it is plain SQL."""
        query = f"{_SELECT} WHERE source = ? ORDER BY created_at DESC LIMIT {NEWEST}"
        return await self._connections[namespace].execute_fetchall(
            query, [f"{namespace}/{subject}"]
        )

    async def _read(self, namespace: str, ranked: list[tuple[str, float]]) -> Any:
        """Its searches give only ids. One SELECT is far quicker than a `get_thought` for each."""
        ids = [id for id, _ in ranked]
        query = f"{_SELECT} WHERE thought_id IN ({','.join('?' * len(ids))})"
        rows = {r[0]: r for r in await self._connections[namespace].execute_fetchall(query, ids)}
        return [rows[id] for id in ids]

    async def keyword(self, namespace: str, query: str) -> Any:
        return await self._read(namespace, await self._cores[namespace].search_fts(query, HITS))

    async def hybrid(self, namespace: str, query: str, vector: list[float]) -> Any:
        found = await self._cores[namespace].search_hybrid(query, vector, top_k=HITS)
        return await self._read(namespace, found.results)
