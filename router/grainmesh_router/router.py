"""Forwards each request, unparsed, to the cell that owns its namespace's slot."""

import itertools
import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from grainmesh_api import (
    access,
    calls,
    channel,
    deadlines,
    limits,
    merging,
    messages,
    request_ids,
    routing,
)
from grainmesh_api.errors import Error, Unavailable
from grainmesh_api.secrets import SEED_BYTES
from grainmesh_api.slots import first_slot, slot_of
from grainmesh_api.status import OF_ONE_COPY
from grainmesh_api.telemetry import traces
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.v1.access_pb2 import CreateTokenRequest
from grainmesh_node.telemetry import served
from grainmesh_router.topology import Cluster

_ANSWERED_ELSEWHERE = ("ERR_WRONG_CELL", *OF_ONE_COPY)
_HANDOVER_PATIENCE_S = 10.0


class Router:
    def __init__(self, topology: Cluster) -> None:
        self._topology = topology
        self._helpers = ThreadPoolExecutor(256, "grainmesh-fan-out")

    def invoke(self, method: str, request: bytes) -> bytes:
        if method == "Merge":
            return self._merge(request)
        if method in ("Describe", "GetOwnToken"):
            return self._ask_any_cell(method, request)
        if method == "CreateToken":  # so that it is safe to send again; the caller's own seed wins
            request = CreateTokenRequest(seed=os.urandom(SEED_BYTES)).SerializeToString() + request
        if method == "Purge" or method in access.METHODS:  # these need the catalog
            return self._topology.invoke(0, method, request)
        if method == "ListNamespaces":
            return self._forward(_listed_slot(request), method, request)
        routed = messages.parse(pb.Routed, request)
        if method == "Recall" and routed.namespaces:
            return self._recall_across(messages.parse(pb.RecallRequest, request))
        needs_quorum = routed.consistency != pb.CONSISTENCY_LOCAL
        return self._forward(*_addressed(method, request, routed), needs_quorum)

    def _forward(self, slot: int, method: str, request: bytes, needs_quorum: bool = True) -> bytes:
        topology = self._topology
        return _through_handover(
            lambda attempt: topology.invoke(
                topology.owner(slot, attempt), method, request, needs_quorum
            )
        )

    def _each[T, R](self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Runs the work for all items at once, under this call's deadline."""
        first, *others = items
        deadline = deadlines.current()

        def timed(item: T) -> R:
            with deadlines.until(deadline):
                return work(item)

        futures = [self._helpers.submit(copy_context().run, timed, item) for item in others]
        return [work(first), *(future.result() for future in futures)]

    def _merge(self, serialized: bytes) -> bytes:
        merged = merging.read_request(serialized)
        outcomes: list[merging.Outcome] = [None] * len(merged)
        served.merged(merged, outcomes)
        shares: dict[int, dict[int, tuple[int, str, bytes]]] = {}
        need_quorum: set[int] = set()
        unchanged = 0
        for position, (method, request) in enumerate(merged):
            try:
                routed = messages.parse(pb.Routed, request)
                call = _addressed(method, request, routed)
                cell = self._topology.owner(call[0], 0)
                shares.setdefault(cell, {})[position] = call
                unchanged += call[2] is request
                if routed.consistency != pb.CONSISTENCY_LOCAL:
                    need_quorum.add(cell)
            except Error as error:
                outcomes[position] = error

        whole = len(shares) == 1 and unchanged == len(merged)

        def send(cell: int) -> bytes | None:
            """Returns the cell's reply if that is the answer to the whole call."""
            share = shares[cell]
            answers: list[merging.Outcome]
            try:
                parts = (call[1:] for call in share.values())
                request = serialized if whole else merging.write_request(parts)
                with traces.only(share):
                    reply = self._topology.invoke(cell, "Merge", request, cell in need_quorum)
                answers = merging.read_reply(reply)
                if whole and not any(isinstance(answer, Error) for answer in answers):
                    return reply
            except Error as error:
                answers = [error] * len(share)
            for (position, call), answer in zip(share.items(), answers, strict=True):
                try:
                    again = isinstance(answer, Error) and answer.reason in _ANSWERED_ELSEWHERE
                    with traces.only([position]):
                        outcomes[position] = self._forward(*call) if again else answer
                except Error as error:
                    outcomes[position] = error
            return None

        return (shares and self._each(send, shares)[0]) or merging.write_reply(outcomes)

    def _ask_any_cell(self, method: str, request: bytes) -> bytes:
        """Cell 0 sets the model and the tokens, and any other cell that has them has the same."""
        *others, last = self._topology.cells()
        for cell in others:
            try:
                with deadlines.within(1.0):
                    return self._topology.invoke(cell, method, request)
            except Unavailable:
                continue
        return self._topology.invoke(last, method, request)

    def _recall_across(self, request: pb.RecallRequest) -> bytes:
        """Any cell that fails fails the call, since part of the hits would look like all."""
        namespaces = calls.check_namespaces(request.namespace, request.namespaces)
        needs_quorum = request.consistency != pb.CONSISTENCY_LOCAL

        def ask(share: tuple[int, list[str]]) -> pb.RecallResponse:
            part = pb.RecallRequest.FromString(request.SerializeToString())
            part.namespaces[:] = share[1]
            reply = self._topology.invoke(
                share[0], "Recall", part.SerializeToString(), needs_quorum
            )
            return pb.RecallResponse.FromString(reply)

        def fan_out(attempt: int) -> list[pb.RecallResponse]:
            shares: dict[int, list[str]] = {}
            for namespace in namespaces:
                cell = self._topology.owner(slot_of(namespace), attempt)
                shares.setdefault(cell, []).append(namespace)
            return self._each(ask, shares.items())

        replies = _through_handover(fan_out)
        hits = [hit for reply in replies for hit in reply.hits]
        hits.sort(key=lambda hit: calls.rank(hit.score, hit.created_ms, hit.namespace))
        merged = pb.RecallResponse(
            hits=hits[: request.k or 10], pending=sum(r.pending for r in replies)
        )
        room_bytes = limits.MAX_REPLY_BYTES
        for rank, hit in enumerate(merged.hits):
            room_bytes -= hit.grain.ByteSize()
            if room_bytes < 0 and rank:
                hit.grain.ClearField("form")
        return merged.SerializeToString()

    def close(self) -> None:
        self._helpers.shutdown(wait=False)


def _through_handover[R](attempt: Callable[[int], R]) -> R:
    """Tries until the slot's owner is found. Between a fence and an activation there is none."""
    give_up_at = time.monotonic() + _HANDOVER_PATIENCE_S
    for number in itertools.count():
        try:
            return attempt(number)
        except Unavailable as error:
            pause_s = min(0.005 * number, 0.05)
            if error.reason != "ERR_WRONG_CELL":
                raise
            if time.monotonic() > give_up_at or deadlines.remaining_s() <= pause_s + 0.01:
                cause = "the namespace is moving to another cell, and the move has not finished"
                raise Unavailable(cause, reason="ERR_CELL_DOWN") from None
        time.sleep(pause_s)
    raise AssertionError


def _addressed(method: str, request: bytes, routed: pb.Routed) -> tuple[int, str, bytes]:
    """The request's slot, and the request with an id that makes it safe to send again."""
    namespace = routing.namespace_of(method, request, routed)
    if method in channel.WRITES and not routed.request_id:
        # Protobuf reads two messages in a row as one, so this sets the field.
        request += pb.Routed(request_id=request_ids.mint().hex()).SerializeToString()
    return slot_of(namespace), method, request


def _listed_slot(request: bytes) -> int:
    """A page of namespaces starts at a key, and ends where the slots of that key's cell do."""
    token = messages.parse(pb.ListNamespacesRequest, request).page_token
    return first_slot(messages.read_token(token))
