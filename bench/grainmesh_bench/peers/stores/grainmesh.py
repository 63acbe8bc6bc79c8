"""Grainmesh, embedded, through its SDK."""

from array import array
from typing import Any

import numpy as np

import grainmesh

from .adapter import HITS, NEWEST, Adapter, Fields, Grains, Place, text_of

Records = list[tuple[str, Fields]]


def _read(hits: grainmesh.Hits) -> Records:
    """Fields are decoded on first use, so using them is part of the time."""
    return [(hit.grain.hash, hit.grain.fields) for hit in hits]


class Store(Adapter):
    async def open(self, place: Place) -> None:
        self._db = grainmesh.open(place.location, embedder="none")

    async def close(self) -> None:
        self._db.close()

    def identify(self, record: Any) -> tuple[str, str]:
        return record[0], text_of(record[1])

    def native(self, vector: array[float]) -> Any:
        return np.frombuffer(vector, np.float32)

    def add(self, namespace: str, grain_type: str, fields: Fields) -> str:
        return self._db.add(grain_type, fields, namespace=namespace)

    def add_batch(self, namespace: str, grains: Grains, vectors: list[Any] | None) -> list[str]:
        batch: list[Fields] = [{"grain_type": kind, "fields": fields} for kind, fields in grains]
        for item, vector in zip(batch, vectors or (), strict=False):
            item["vector"] = vector
        return self._db.add_batch(batch, namespace=namespace)

    def get(self, namespace: str, grain_type: str, id: str) -> Records:
        grain = self._db.get(id, namespace=namespace)
        return [(grain.hash, grain.fields)]

    def newest(self, namespace: str, subject: str) -> Records:
        return _read(self._db.recall(where={"subject": subject}, k=NEWEST, namespace=namespace))

    def keyword(self, namespace: str, query: str) -> Records:
        return _read(self._db.recall(query, k=HITS, mode="keyword", namespace=namespace))

    def hybrid(self, namespace: str, query: str, vector: Any) -> Records:
        return _read(self._db.recall(query, k=HITS, vector=vector, namespace=namespace))

    def vector(self, namespace: str, vector: Any) -> Records:
        return _read(self._db.recall(k=HITS, vector=vector, mode="vector", namespace=namespace))
