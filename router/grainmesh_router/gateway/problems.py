"""Errors as HTTP has them: a status, some headers and a JSON object."""

import math
from typing import Any

from grainmesh_api import errors

TOO_LARGE, MEDIA_TYPE, METHOD, NO_ROUTE = (
    "ERR_TOO_LARGE",
    "ERR_MEDIA_TYPE",
    "ERR_METHOD",
    "ERR_NO_ROUTE",
)

Headers = list[tuple[bytes, bytes]]

_OF_REASONS = {TOO_LARGE: 413, MEDIA_TYPE: 415, METHOD: 405, "ERR_DEADLINE": 504}
_OF_KINDS: dict[type, int] = {
    errors.Error: 500,
    errors.InvalidArgument: 400,
    errors.Unauthenticated: 401,
    errors.Denied: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Overloaded: 429,
    errors.Unavailable: 503,
}


def status_of(error: errors.Error) -> int:
    kinds = (_OF_KINDS[kind] for kind in type(error).__mro__ if kind in _OF_KINDS)
    return _OF_REASONS.get(error.reason) or next(kinds)


def headers_of(error: errors.Error) -> Headers:
    status = status_of(error)
    if status in (429, 503):
        seconds = math.ceil(int(error.metadata.get("retry_after_ms", 1000)) / 1000)
        return [(b"retry-after", b"%d" % seconds)]
    if status == 405:
        return [(b"allow", error.metadata["allow"].encode())]
    return [(b"www-authenticate", b"Bearer")] if status == 401 else []


def document_of(error: errors.Error) -> dict[str, Any]:
    return {
        "error": str(error),
        "reason": error.reason,
        "field": error.field,
        "metadata": error.metadata,
    }
