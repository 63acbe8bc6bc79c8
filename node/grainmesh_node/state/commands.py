"""What goes into the log. A command carries all that apply may know of the outside world."""

from typing import Any

import msgspec

from grainmesh_api.calls import Transfer
from grainmesh_api.codec import Draft
from grainmesh_node.storage.records import Model, encode


class _Operation(msgspec.Struct, array_like=True):
    """The tags are part of the log's format: never reuse one."""


class Add(_Operation, tag=1):
    drafts: list[Draft]


class Supersede(_Operation, tag=2):
    address: bytes
    changes: dict[str, Any]
    vector: bytes | None


class Forget(_Operation, tag=3):
    address: bytes


class Import(_Operation, tag=4):
    transfers: list[Transfer]


class PutVectors(_Operation, tag=5):
    """Computed vectors for every grain up to `upto_seq` that had none."""

    model: bytes
    upto_seq: int
    chunks: dict[int, list[bytes]]  # by seq


class SetModel(_Operation, tag=6):
    """Changes the model if it is still the one that the proposer saw."""

    replaces: bytes | None
    model: Model | None


Operation = Add | Supersede | Forget | Import | PutVectors | SetModel


class Command(msgspec.Struct, array_like=True):
    time_ms: int
    actor: str
    request_id: bytes | None
    namespace: str  # empty if the operation is about the whole cell
    operation: msgspec.Raw


def pack(
    operation: Operation,
    namespace: str,
    time_ms: int,
    request_id: bytes | None = None,
    actor: str = "",
) -> bytes:
    return encode(Command(time_ms, actor, request_id, namespace, msgspec.Raw(encode(operation))))


decode_command = msgspec.msgpack.Decoder(Command).decode
decode_operation = msgspec.msgpack.Decoder(Operation).decode
