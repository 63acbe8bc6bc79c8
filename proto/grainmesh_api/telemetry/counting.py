"""Counts and times calls, in a server or in a client."""

from grainmesh_api.errors import Error
from grainmesh_api.telemetry import metrics


def count(method: str, error: Error | None, seconds: float, times: int = 1) -> None:
    metrics.CALL_DURATION.record((method,), seconds, times)
    if error is None:
        metrics.CALLS.counts[method, "OK"] += times
    else:
        from grainmesh_api import status  # which loads gRPC

        metrics.CALLS.counts[method, status.code_of(error).name] += times
        metrics.ERRORS.counts[method, error.reason] += times
