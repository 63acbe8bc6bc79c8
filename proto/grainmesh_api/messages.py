"""Between plain values and the messages of service.proto that both ends of a call use."""

import base64
from collections.abc import Sequence
from typing import Any

import msgspec
from google.protobuf.message import DecodeError, Message
from google.protobuf.wrappers_pb2 import BytesValue

from grainmesh_api import codec, limits, typed
from grainmesh_api.arguments import check_time
from grainmesh_api.calls import Selection, Transfer, Use
from grainmesh_api.codec import Draft
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.filters import Condition, Filter, FilterBuilder, Group
from grainmesh_api.grain import UNVERIFIED, Grain
from grainmesh_api.schema import type_of
from grainmesh_api.v1 import grain_pb2
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.values import pack_vector

_LENGTH_DELIMITED = 2


def parse[M: Message](kind: type[M], serialized: bytes) -> M:
    try:
        return kind.FromString(serialized)
    except DecodeError:
        cause = f"the request is not a valid {kind.DESCRIPTOR.name}, or is nested too deeply"
        raise InvalidArgument(cause, reason="ERR_CORRUPT") from None


def write_token(place: bytes) -> str:
    return base64.urlsafe_b64encode(place).decode()


def read_token(token: str, *sizes: int) -> bytes:
    """The place that a page token stands for, which must have one of the sizes if any are given."""
    try:
        place = base64.b64decode(token, b"-_", validate=True)
        if not token or not sizes or len(place) in sizes:
            return place
    except ValueError:
        pass
    raise InvalidArgument("is not a token that this call returned", field="page_token")


def read_vector(floats: Sequence[float]) -> bytes | None:
    return pack_vector(floats) if floats else None


def write_vector(message: Message, vector: bytes | None) -> None:
    """Packed floats travel as the very bytes that we store, so no number need be converted."""
    if vector:
        key = message.DESCRIPTOR.fields_by_name["vector"].number << 3 | _LENGTH_DELIMITED
        message.MergeFromString(bytes([key]) + BytesValue(value=vector).SerializeToString()[1:])


def read_typed_draft(grain: grain_pb2.Grain, namespace: str) -> Draft:
    return codec.encode(*typed.read_grain(grain), namespace)


def read_draft(message: pb.NewGrain, namespace: str) -> Draft:
    if message.HasField("blob"):
        draft = Draft(message.blob, message.stamp)
        codec.check_draft(draft, namespace)
    else:
        draft = read_typed_draft(message.grain, namespace)
    draft.vector = read_vector(message.vector)
    return draft


def write_draft(message: pb.NewGrain, draft: Draft) -> None:
    message.blob = draft.blob
    message.stamp = draft.stamp
    write_vector(message, draft.vector)


def _read_status(message: Any) -> tuple[str | None, int | None, str | None]:
    if not message.HasField("status"):
        return None, None, None
    status: grain_pb2.GrainStatus = message.status
    return (
        status.superseded_by or None,
        status.system_valid_to if status.HasField("system_valid_to") else None,
        status.verification_status or None,
    )


def write_status(message: pb.StoredGrain | pb.Transfer, source: Grain | Transfer) -> None:
    if source.superseded_by:
        message.status.superseded_by = source.superseded_by
    if source.system_valid_to is not None:
        message.status.system_valid_to = source.system_valid_to
    if source.verification_status and source.verification_status != UNVERIFIED:
        message.status.verification_status = source.verification_status


def write_stored(message: pb.StoredGrain, grain: Grain, view: int) -> None:
    if view != pb.VIEW_BLOB and grain.forms.message:
        message.MergeFromString(grain.forms.message)
        return
    message.hash = grain.hash
    message.stored_at = grain.stored_at
    message.tallied = grain.tallied
    write_status(message, grain)
    if view != pb.VIEW_BLOB and not (kind := type_of(grain.blob[2])).opaque:
        typed.write_grain(message.grain, kind, grain.fields)
        if len(grain.blob) * limits.TYPED_GROWTH <= limits.MAX_REPLY_BYTES:
            grain.forms.message = message.SerializeToString()
            return
        if message.grain.ByteSize() <= limits.MAX_REPLY_BYTES:
            return
    message.blob = grain.blob


def read_stored(message: pb.StoredGrain, namespace: str) -> Grain:
    """A grain that was asked for as a blob."""
    successor, until, status = _read_status(message)
    return Grain(
        message.hash,
        namespace,
        message.blob,
        message.stored_at,
        successor,
        until,
        status or UNVERIFIED,
        message.tallied,
    )


def read_transfer(message: pb.Transfer, namespace: str) -> Transfer:
    transfer = Transfer(
        read_draft(message.content, namespace) if message.HasField("content") else None,
        message.hash or None,
        message.forgotten,
        message.supersedes or None,
        *_read_status(message),
        message.lasting_id or None,
        message.known_from if message.HasField("known_from") else None,
        list(message.retractions) or None,
    )
    if message.HasField("use"):
        transfer.use = Use(message.use.successes, message.use.failures, message.use.used_at)
    transfer.check()
    return transfer


def write_transfer(message: pb.Transfer, transfer: Transfer) -> None:
    if transfer.draft:
        write_draft(message.content, transfer.draft)
    message.hash = transfer.hash or ""
    message.forgotten = transfer.forgotten
    message.supersedes = transfer.supersedes or ""
    message.lasting_id = transfer.lasting_id or b""
    if transfer.known_from is not None:
        message.known_from = transfer.known_from
    if transfer.retractions:
        message.retractions.extend(transfer.retractions)
    if transfer.use:
        message.use.CopyFrom(pb.Use(**msgspec.structs.asdict(transfer.use)))
    write_status(message, transfer)


def read_selection(message: pb.Selection) -> Selection:
    try:
        given = message.HasField("where")
        where = _read_filter(message.where, FilterBuilder(), 1) if given else None
    except InvalidArgument as error:
        raise error.within("where") from None
    return Selection(
        message.type or None,
        where,
        message.include_superseded,
        check_time(message.valid_at, "valid_at") if message.HasField("valid_at") else None,
        check_time(message.known_at, "known_at") if message.HasField("known_at") else None,
        message.include_expired,
        message.include_retracted,
    )


def _read_filter(message: pb.Filter, builder: FilterBuilder, depth: int) -> Filter:
    kind = message.WhichOneof("kind")
    if kind is None:
        raise InvalidArgument("is empty; set condition, all_of, any_of or none_of")
    if kind == "condition":
        test = message.condition
        return builder.condition(test.field, test.op or "eq", typed.read_value(test.value))
    builder.enter(depth)
    parts = getattr(message, kind).filters
    return Group(kind, [_read_filter(part, builder, depth + 1) for part in parts])


def write_selection(message: pb.Selection, selection: Selection) -> None:
    message.type = selection.type or ""
    message.include_superseded = selection.include_superseded
    if selection.valid_at is not None:
        message.valid_at = selection.valid_at
    if selection.known_at is not None:
        message.known_at = selection.known_at
    if selection.include_expired:
        message.include_expired = True
    if selection.include_retracted:
        message.include_retracted = True
    if selection.where:
        _write_filter(message.where, selection.where)


def _write_filter(message: pb.Filter, where: Filter) -> None:
    if isinstance(where, Condition):
        message.condition.field = where.field
        message.condition.op = where.op
        typed.write_value(message.condition.value, where.value)
        return
    group: pb.Filters = getattr(message, where.quantifier)
    group.SetInParent()
    for part in where.filters:
        _write_filter(group.filters.add(), part)
