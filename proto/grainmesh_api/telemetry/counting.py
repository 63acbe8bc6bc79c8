"""Counts and times calls, in a server or in a client."""

from grainmesh_api.errors import Error
from grainmesh_api.telemetry import metrics


def count(method: str, error: Error | None, seconds: float, times: int = 1) -> None:
    code = "OK"
    if error:
        from grainmesh_api import status  # which loads gRPC

        code = status.code_of(error).name
        metrics.ERRORS.counts[method, error.reason] += times
    metrics.CALL_DURATION.record((method, code), seconds, times)
