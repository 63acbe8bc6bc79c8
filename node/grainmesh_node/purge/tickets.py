"""What a caller hands back with each poll of a purge, so that any node can answer the next one."""

import base64
from typing import Annotated

import msgspec

from grainmesh_api.errors import InvalidArgument

_Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]


class Ticket(msgspec.Struct, array_like=True):
    asked_ms: _Count
    move: _Count = 0  # the epoch of a slot move that has to end first
    erasures: dict[int, _Count] = {}  # the last one to purge, by cell; empty until that has ended

    def token(self) -> str:
        return base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode()


def read(token: str) -> Ticket:
    try:
        return msgspec.msgpack.decode(base64.urlsafe_b64decode(token), type=Ticket)
    except ValueError, msgspec.DecodeError:
        raise InvalidArgument("did not come from a purge", field="token") from None
