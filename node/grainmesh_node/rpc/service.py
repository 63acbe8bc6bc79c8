"""A node's MemoryService, from the bytes of a request to the bytes of its reply."""

from typing import Any, NamedTuple

from grainmesh_api import limits, merging, messages
from grainmesh_api.errors import Error, InvalidArgument
from grainmesh_api.telemetry import traces
from grainmesh_api.v1 import cluster_pb2
from grainmesh_node.node import Node
from grainmesh_node.rpc.methods import METHODS, Method
from grainmesh_node.telemetry import served


class _Part(NamedTuple):
    position: int
    method: Method
    request: Any
    call: Any

    def reply(self, result: Any) -> bytes:
        return self.method.reply(self.request, result).SerializeToString()


class NodeService:
    def __init__(self, node: Node) -> None:
        self._node = node

    def invoke(self, name: str, serialized: bytes) -> bytes:
        if name == "Merge":
            return self._merge(merging.read_request(serialized))
        if name == "Verify":
            mark = messages.parse(cluster_pb2.VerifyRequest, serialized).mark
            return self._node.verify(mark).SerializeToString()
        if name not in METHODS:
            raise InvalidArgument("this server is not part of a cluster", reason="ERR_NO_CLUSTER")
        method = METHODS[name]
        request = messages.parse(method.request, serialized)
        return method.reply(request, self._node.call(method.call(request))).SerializeToString()

    def _merge(self, merged: list[merging.Request]) -> bytes:
        """The writes share one log entry, and the reads one barrier."""
        outcomes: list[merging.Outcome] = [None] * len(merged)
        served.merged(merged, outcomes)
        reads: list[_Part] = []
        writes: list[_Part] = []
        for position, (name, serialized) in enumerate(merged):
            try:
                if name not in merging.WRITES and name not in merging.READS:
                    raise InvalidArgument(f"{name!r:.80} cannot be merged", field="method")
                method = METHODS[name]
                request = messages.parse(method.request, serialized)
                part = _Part(position, method, request, method.call(request))
                (writes if name in merging.WRITES else reads).append(part)
            except Error as error:
                outcomes[position] = error

        if not all(part.call.local for part in reads):
            with traces.only(part.position for part in reads):
                self._node.log.barrier()
        room_bytes = limits.MAX_REPLY_BYTES
        for part in reads:
            try:
                part.call.local = True
                reply = outcomes[part.position] = part.reply(self._node.call(part.call))
            except Error as error:
                outcomes[part.position] = error
            else:
                if (room_bytes := room_bytes - len(reply)) <= 0:
                    break
        with traces.only(part.position for part in writes):
            results = self._node.write_all([part.call for part in writes]) if writes else []
        for part, result in zip(writes, results, strict=True):
            outcomes[part.position] = result if isinstance(result, Error) else part.reply(result)
        return merging.write_reply(outcomes)
