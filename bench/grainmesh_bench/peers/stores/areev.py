"""Areev, in files or on PostgreSQL. It takes and returns JSON, and calls a belief a fact."""

from typing import Any

import areev  # type: ignore[import-not-found]
from msgspec import json

from .adapter import HITS, NEWEST, Adapter, Fields, Grains, Place, text_of

_TYPES = {"belief": "fact", "event": "event"}


def _json(value: object) -> str:
    return json.encode(value).decode()


class Store(Adapter):
    async def open(self, place: Place) -> None:
        is_url = "://" in place.location
        paths = dict.fromkeys(place.namespaces, place.location) if is_url else place.files()
        handles = {path: areev.Areev(path, telemetry="off") for path in set(paths.values())}
        self._dbs = {namespace: handles[path] for namespace, path in paths.items()}
        # Hybrid search takes its vector only from an embedder, so ours hands over the given ones.
        self._given: list[list[float]] = []
        for db in handles.values() if place.dimensions else ():
            self._given = [[1.0] * (place.dimensions or 0)]  # it asks once, to learn the size
            db.set_embedder(lambda _: self._given.pop(), "given")

    async def close(self) -> None:
        self._dbs.clear()

    def identify(self, record: Any) -> tuple[str, str]:
        return record["hash"], text_of(record["fields"])

    def add(self, namespace: str, grain_type: str, fields: Fields) -> Any:
        return self._dbs[namespace].add(_TYPES[grain_type], _json(fields), namespace)

    def add_batch(self, namespace: str, grains: Grains, vectors: list[list[float]] | None) -> Any:
        self._given = vectors[::-1] if vectors else []
        batch = [{"grain_type": _TYPES[kind], "fields": fields} for kind, fields in grains]
        return json.decode(self._dbs[namespace].add_batch(_json(batch), namespace))

    def get(self, namespace: str, grain_type: str, id: str) -> Any:
        query = f'RECALL {_TYPES[grain_type]}s WHERE hash = "{id}" AND namespace = "{namespace}"'
        return json.decode(self._dbs[namespace].cal(query))["grains"]

    def newest(self, namespace: str, subject: str) -> Any:
        return json.decode(self._dbs[namespace].recall(subject, k=NEWEST, ns=namespace))

    def keyword(self, namespace: str, query: str) -> Any:
        return json.decode(self._dbs[namespace].search(query, k=HITS, ns=namespace))

    def hybrid(self, namespace: str, query: str, vector: list[float]) -> Any:
        self._given = [vector]
        return self.keyword(namespace, query)
