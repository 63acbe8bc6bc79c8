"""The generated gRPC stubs, with typed grains."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import grpc

from grainmesh_api.v1 import grain_pb2, service_pb2_grpc
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_bench.interfaces.scene import HITS, Caller, Scene


def _event(text: str) -> grain_pb2.Grain:
    return grain_pb2.Grain(event=grain_pb2.Event(content=text))


class _Stubs:
    def __init__(self, channel: grpc.Channel) -> None:
        self._stub = service_pb2_grpc.MemoryServiceStub(channel)

    def add(self, namespace: str, text: str) -> str:
        return self._stub.Add(pb.AddRequest(namespace=namespace, grain=_event(text))).hash

    def batch(self, namespace: str, texts: list[str]) -> Sequence[str]:
        grains = [pb.NewGrain(grain=_event(text)) for text in texts]
        return self._stub.AddBatch(pb.AddBatchRequest(namespace=namespace, grains=grains)).hashes

    def recall(self, namespace: str, query: str) -> list[str]:
        hits = self._stub.Recall(pb.RecallRequest(namespace=namespace, query=query, k=HITS)).hits
        return [hit.grain.grain.event.content for hit in hits]


@contextmanager
def connect(scene: Scene) -> Iterator[Caller]:
    with grpc.insecure_channel(scene.server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield _Stubs(channel)
