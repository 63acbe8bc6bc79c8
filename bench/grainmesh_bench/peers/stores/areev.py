"""Areev, in one file or on PostgreSQL. It takes and returns JSON, and calls a belief a fact."""

from typing import Any

import areev  # type: ignore[import-not-found]
from msgspec import json

from .adapter import Adapter, Fields, text_of

_TYPES = {"belief": "fact", "event": "event"}


def _json(value: object) -> str:
    return json.encode(value).decode()


class Store(Adapter):
    async def open(self, location: str, namespaces: list[str], dimensions: int | None) -> None:
        path = location if "://" in location else f"{location}/areev.db"
        self._db = areev.Areev(path, telemetry="off")

    async def close(self) -> None:
        del self._db

    def identify(self, record: Any) -> tuple[str, str]:
        return record["hash"], text_of(record["fields"])

    def add(self, namespace: str, grain_type: str, fields: Fields) -> Any:
        return self._db.add(_TYPES[grain_type], _json(fields), namespace)

    def get(self, namespace: str, grain_type: str, id: str) -> Any:
        query = f'RECALL {_TYPES[grain_type]}s WHERE hash = "{id}" AND namespace = "{namespace}"'
        return json.decode(self._db.cal(query))["grains"]
