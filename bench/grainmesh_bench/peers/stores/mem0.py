"""mem0 on its default stores, local Qdrant and SQLite, with no model and no LLM."""

import os
from pathlib import Path
from typing import Any

from .adapter import HITS, NEWEST, Adapter, Fields, Grains, Place, text_of

_ALL = 1_000_000


class _Given:
    """Stands where its embedder would. It cannot store a text without a vector."""

    def __init__(self) -> None:
        self.vector = [1.0]

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self.vector


class Store(Adapter):
    async def open(self, place: Place) -> None:
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(Path.cwd()))  # read on import
        from mem0 import Memory  # type: ignore[import-not-found]

        qdrant = {"path": f"{place.location}/qdrant", "embedding_model_dims": place.dimensions or 1}
        # It insists on building these two clients, which are never called.
        unused = {"provider": "openai", "config": {"api_key": "unused"}}
        self._memory = Memory.from_config(
            {
                "vector_store": {"provider": "qdrant", "config": qdrant | {"on_disk": True}},
                "history_db_path": f"{place.location}/history.db",
                "embedder": unused,
                "llm": unused,
            }
        )
        self._memory.embedding_model = self._given = _Given()

    async def close(self) -> None:
        self._memory.vector_store.client.close()
        self._memory.close()

    def identify(self, record: Any) -> tuple[str, str]:
        return record["id"], record["memory"]

    def add(self, namespace: str, grain_type: str, fields: Fields) -> Any:
        metadata = {"at": fields["created_at"], "subject": fields.get("subject", "")}
        added = self._memory.add(text_of(fields), user_id=namespace, metadata=metadata, infer=False)
        return added["results"][0]["id"]

    def add_batch(
        self, namespace: str, grains: Grains, vectors: list[list[float]] | None
    ) -> list[str]:
        ids = []
        for at, grain in enumerate(grains):
            if vectors:
                self._given.vector = vectors[at]
            ids.append(self.add(namespace, *grain))
        return ids

    def get(self, namespace: str, grain_type: str, id: str) -> Any:
        return [self._memory.get(id)]

    def newest(self, namespace: str, subject: str) -> Any:
        """It cannot order what it lists."""
        found = self._memory.get_all(filters={"user_id": namespace, "subject": subject}, top_k=_ALL)
        return sorted(found["results"], key=lambda record: -record["metadata"]["at"])[:NEWEST]

    def hybrid(self, namespace: str, query: str, vector: list[float]) -> Any:
        self._given.vector = vector
        return self._memory.search(query, filters={"user_id": namespace}, top_k=HITS)["results"]
