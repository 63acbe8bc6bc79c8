"""The totals from which a reader of the status works out rates."""

import time

from grainmesh_api import channel
from grainmesh_api.telemetry import exporters, metrics
from grainmesh_api.v1.cluster_pb2 import CallCounts

_STARTED_S = time.monotonic()


def call_counts() -> CallCounts | None:
    """None if calls are not counted."""
    if exporters.disabled():
        return None
    reads = writes = errors = 0
    for (method, code), count in list(metrics.CALLS.counts.items()):
        if method in channel.WRITES:
            writes += count
        else:
            reads += count
        if code != "OK":
            errors += count
    uptime_ms = int((time.monotonic() - _STARTED_S) * 1000)
    return CallCounts(reads=reads, writes=writes, errors=errors, uptime_ms=uptime_ms)
