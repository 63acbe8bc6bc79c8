"""A node's MemoryService, from the bytes of a request to the bytes of its reply."""

from typing import Any

from grainmesh_api import calls, limits, merging, messages
from grainmesh_api.errors import Error, InvalidArgument
from grainmesh_node.node import Node
from grainmesh_node.rpc.methods import METHODS, Method


class NodeService:
    def __init__(self, node: Node) -> None:
        self._node = node

    def invoke(self, name: str, serialized: bytes) -> bytes:
        if name == "Merge":
            return self._merge(merging.read_request(serialized))
        method = METHODS[name]
        request = messages.parse(method.request, serialized)
        return method.reply(request, self._node.call(method.call(request))).SerializeToString()

    def _merge(self, merged: list[merging.Request]) -> bytes:
        """The writes share one log entry, and so one sync."""
        outcomes: list[merging.Outcome] = [None] * len(merged)
        writes: dict[int, tuple[Method, Any, calls.Write[Any]]] = {}
        room_bytes = limits.MAX_REPLY_BYTES
        for position, (name, serialized) in enumerate(merged):
            try:
                if name in merging.WRITES:
                    method = METHODS[name]
                    request = messages.parse(method.request, serialized)
                    call = method.call(request)
                    assert isinstance(call, calls.Write)
                    writes[position] = method, request, call
                elif name not in merging.READS:
                    raise InvalidArgument(f"{name!r:.80} cannot be merged", field="method")
                elif room_bytes > 0:
                    reply = outcomes[position] = self.invoke(name, serialized)
                    room_bytes -= len(reply)
            except Error as error:
                outcomes[position] = error
        results = self._node.write_all([call for _, _, call in writes.values()]) if writes else []
        for (position, (method, request, _)), result in zip(writes.items(), results, strict=True):
            refused = isinstance(result, Error)
            outcomes[position] = (
                result if refused else method.reply(request, result).SerializeToString()
            )
        return merging.write_reply(outcomes)
