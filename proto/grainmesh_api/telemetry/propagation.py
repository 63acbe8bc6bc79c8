"""Traces on the wire: W3C Trace Context in the metadata, and one for each call of a Merge."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

from google.protobuf.message import DecodeError

from grainmesh_api import limits
from grainmesh_api.telemetry import traces
from grainmesh_api.telemetry.traces import DECLINED, EVERY_CALL, ROOT, Parent
from grainmesh_api.v1 import service_pb2 as pb

_HEADER = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_DECLINING = (("traceparent", DECLINED.header),)
_MAX_STATE_CHARS = 512

Metadata = tuple[tuple[str, str], ...] | None


def outgoing(method: str, request: bytes, metadata: Metadata) -> tuple[bytes, Metadata]:
    """The request and its metadata, with the current traces."""
    parents = traces.sampled.get()
    first = parents[0] if parents else traces.unsampled.get()
    if first is None:
        return request, (metadata or ()) + _DECLINING if traces.tracer else metadata
    if parents and method == "Merge":
        # Protobuf reads two messages in a row as one, in which the later entry of a map wins.
        each = {p.position: p.header for p in parents if p.position != EVERY_CALL}
        request += pb.MergeRequest(traceparents=each).SerializeToString()
    state = (("tracestate", first.state),) if first.state else ()
    return request, (*(metadata or ()), ("traceparent", first.header), *state)


def incoming(method: str, request: bytes, metadata: Iterable[Any]) -> list[Parent]:
    """At least one. A malformed header counts as none, as the standard asks."""
    header = state = ""
    for key, value in metadata:
        if key == "traceparent":
            header = value
        elif key == "tracestate" and len(value) <= _MAX_STATE_CHARS:
            state = value
    if header == DECLINED.header:
        return [DECLINED]
    if not (header and _HEADER.fullmatch(header)):
        return [ROOT]
    parent = Parent(header, state if state.isascii() and state.isprintable() else "")
    return (method == "Merge" and parent.is_sampled and _of_each_call(request)) or [parent]


def _of_each_call(request: bytes) -> list[Parent]:
    with suppress(DecodeError):
        each = islice(
            pb.MergeRequest.FromString(request).traceparents.items(), limits.MAX_MERGED_CALLS
        )
        return [Parent(header, "", at) for at, header in sorted(each) if _HEADER.fullmatch(header)]
    return []
