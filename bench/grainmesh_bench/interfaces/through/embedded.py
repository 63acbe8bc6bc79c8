"""The SDK, with the store in this process."""

from collections.abc import Iterator
from contextlib import contextmanager

import grainmesh
from grainmesh_bench.interfaces.scene import HITS, Caller, Scene


class SdkCaller:
    def __init__(self, db: grainmesh.Client) -> None:
        self._db = db

    def add(self, namespace: str, text: str) -> str:
        return self._db.add("event", {"content": text}, namespace=namespace)

    def batch(self, namespace: str, texts: list[str]) -> list[str]:
        grains = [{"grain_type": "event", "fields": {"content": text}} for text in texts]
        return self._db.add_batch(grains, namespace=namespace)

    def recall(self, namespace: str, query: str) -> list[str]:
        hits = self._db.recall(query, k=HITS, namespace=namespace)
        return [hit.grain.fields["content"] for hit in hits]


@contextmanager
def connect(scene: Scene) -> Iterator[Caller]:
    with grainmesh.open(scene.folder / "embedded", embedder="none") as db:
        yield SdkCaller(db)
