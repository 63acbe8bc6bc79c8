"""Request ids: UUIDs of version 7, which start with the time at which they were made."""

import os
import time
import uuid

from grainmesh_api.errors import InvalidArgument


def mint(now_ms: int | None = None) -> bytes:
    """Unlike `uuid.uuid7`, it can go by the store's clock."""
    raw = bytearray((now_ms or time.time_ns() // 1_000_000).to_bytes(6) + os.urandom(10))
    raw[6] = raw[6] & 0x0F | 0x70
    raw[8] = raw[8] & 0x3F | 0x80
    return bytes(raw)


def time_ms(request_id: bytes) -> int:
    return int.from_bytes(request_id[:6])


def parse(text: str) -> bytes | None:
    if not text:
        return None
    try:
        parsed = uuid.UUID(text)
        if parsed.version == 7:
            return parsed.bytes
    except ValueError:
        pass
    raise InvalidArgument("must be a UUID of version 7, which holds a time", field="request_id")


def expired() -> InvalidArgument:
    return InvalidArgument(
        "is older than the 15 minutes for which outcomes are kept, so the store cannot tell "
        "whether it was applied; if the request is new, check this machine's clock",
        reason="ERR_REQUEST_EXPIRED",
        field="request_id",
    )
