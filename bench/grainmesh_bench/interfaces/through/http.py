"""HTTP and JSON, on one connection of the standard library's client."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import Any

import msgspec

from grainmesh import Error
from grainmesh_bench.interfaces.scene import HITS, Caller, Scene
from grainmesh_bench.peers.children import serving

_HEADERS = {"Content-Type": "application/json"}


class _Http:
    def __init__(self, url: str) -> None:
        self._connection = HTTPConnection(url.removeprefix("http://"), timeout=60)

    def _post(self, namespace: str, call: str, body: object) -> Any:
        path = f"/api/memories/{namespace}/{call}"
        self._connection.request("POST", path, msgspec.json.encode(body), _HEADERS)
        reply = self._connection.getresponse()
        if reply.status != 200:
            raise Error(f"{call} was answered with {reply.status}: {reply.read()!r:.200}")
        return msgspec.json.decode(reply.read())

    def add(self, namespace: str, text: str) -> Any:
        return self._post(namespace, "add", {"grain_type": "event", "content": text})["hash"]

    def batch(self, namespace: str, texts: list[str]) -> Any:
        grains = [{"grain_type": "event", "fields": {"content": text}} for text in texts]
        return self._post(namespace, "batch-add", {"grains": grains})["hashes"]

    def recall(self, namespace: str, query: str) -> list[str]:
        hits = self._post(namespace, "recall", {"query": query, "k": HITS})["hits"]
        return [hit["grain"]["fields"]["content"] for hit in hits]

    def close(self) -> None:
        self._connection.close()


def connect(scene: Scene) -> closing[_Http]:
    return closing(_Http(scene.server.url))


@contextmanager
def connect_empty(_: Scene) -> Iterator[Caller]:
    command = [sys.executable, "-m", "grainmesh_bench.interfaces.empty_http"]
    with serving(command) as url, closing(_Http(url)) as caller:
        yield caller
