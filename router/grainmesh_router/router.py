"""Forwards each request, unparsed, to the cell that owns its namespace's slot."""

import unicodedata
from collections.abc import Sequence

from grainmesh_api import codec, merging, messages
from grainmesh_api.errors import Error, InvalidArgument
from grainmesh_api.slots import SLOTS, slot_of
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.values import DEFAULT_NAMESPACE
from grainmesh_node.rpc.server import Invoke


def slot_of_request(method: str, request: bytes) -> int:
    namespace = messages.parse(pb.Routed, request).namespace
    if not namespace and method == "PutBlob":
        namespace = codec.check_blob(messages.parse(pb.PutBlobRequest, request).blob) or ""
    return slot_of(unicodedata.normalize("NFC", namespace or DEFAULT_NAMESPACE))


class Router:
    """Each cell owns an equal run of slots."""

    def __init__(self, cells: Sequence[Invoke]) -> None:
        self._cells = cells

    def invoke(self, method: str, request: bytes) -> bytes:
        if len(self._cells) == 1 or method == "Describe":
            return self._cells[0](method, request)
        if method == "Merge":
            return self._merge(merging.read_request(request))
        if method == "ListNamespaces":
            return self._list_namespaces(messages.parse(pb.ListNamespacesRequest, request))
        return self._cells[self._owner(method, request)](method, request)

    def _owner(self, method: str, request: bytes) -> int:
        return slot_of_request(method, request) * len(self._cells) // SLOTS

    def _merge(self, merged: list[merging.Request]) -> bytes:
        outcomes: list[merging.Outcome] = [None] * len(merged)
        shares: dict[int, list[int]] = {}
        for position, (method, request) in enumerate(merged):
            try:
                shares.setdefault(self._owner(method, request), []).append(position)
            except Error as error:
                outcomes[position] = error
        for cell, positions in shares.items():
            share = merging.write_request(merged[position] for position in positions)
            try:
                answers = merging.read_reply(self._cells[cell]("Merge", share))
            except Error as error:
                answers = [error] * len(positions)
            for position, answer in zip(positions, answers, strict=True):
                outcomes[position] = answer
        return merging.write_reply(outcomes)

    def _list_namespaces(self, request: pb.ListNamespacesRequest) -> bytes:
        """Pages through the cells in turn. A token is a cell's number and its own token."""
        number, _, token = (request.page_token or "0:").partition(":")
        if number not in map(str, range(len(self._cells))):
            raise InvalidArgument("is not a token that this call returned", field="page_token")
        cell = int(number)
        asked = pb.ListNamespacesRequest(page_token=token).SerializeToString()
        reply = pb.ListNamespacesResponse.FromString(self._cells[cell]("ListNamespaces", asked))
        if reply.next_page_token:
            reply.next_page_token = f"{cell}:{reply.next_page_token}"
        elif cell + 1 < len(self._cells):
            reply.next_page_token = f"{cell + 1}:"
        return reply.SerializeToString()
