"""The `.mg` blob: a 9-byte header and a canonical MessagePack payload."""

import struct
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from typing import Any

import msgspec

from grainmesh_api import limits
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.payload import Payload, compact, complete, expand
from grainmesh_api.schema import COMMON, STATUS, TYPE_KEY, GrainType, type_named, type_of
from grainmesh_api.type_rules import check_type_rules
from grainmesh_api.values import Canonicalizer, check_namespace, check_packed_vector, wrong_kind

HEADER = struct.Struct(">BBB2sI")  # version, flags, type, namespace hash, created_at in seconds
VERSION = 1

CREATED_AT, NAMESPACE, DERIVED_FROM, _TAGS, _CONTENT_REFS, _EMBEDDING_REFS = (
    COMMON.fields[name].key
    for name in (
        "created_at",
        "namespace",
        "derived_from",
        "tags",
        "content_refs",
        "embedding_refs",
    )
)

LATEST_MS = 2**32 * 1000 - 1
"""The last time that a header holds. It stands in until a grain is stamped, being as wide."""

_COPIED_BYTES = 4096  # up to here, a copy is quicker than a view
_SENSITIVITY = {"phi:": 3, "pii:": 2, "sec:": 2, "legal:": 2, "reg:": 1}
_UNSUPPORTED_FLAGS = {0x01: "signed", 0x02: "encrypted", 0x04: "compressed", 0x20: "CBOR"}

# Python orders strings by code point, which is also the order of their UTF-8 bytes.
_encode = msgspec.msgpack.Encoder(order="sorted").encode
_decode = msgspec.msgpack.Decoder().decode


class Draft(msgspec.Struct, array_like=True, gc=False):
    """A checked grain on its way into the store."""

    blob: bytes
    stamp: bool = False  # its created_at is to be replaced with the time of the write
    vector: bytes | None = None

    @property
    def size_bytes(self) -> int:
        return len(self.blob) + len(self.vector or b"")


def address_of(blob: bytes) -> str:
    return sha256(blob).hexdigest()


@lru_cache(maxsize=4096)
def namespace_hash(namespace: str) -> bytes:
    return sha256(namespace.encode()).digest()


def encode(type_name: str, fields: Mapping[str, Any], namespace: str) -> Draft:
    """Checks a new grain against its type, for a namespace that is already checked."""
    kind = type_named(type_name)
    if type(fields) is not dict and not isinstance(fields, Mapping):
        raise wrong_kind("a map", fields).within("fields")
    return _draft(kind, compact(kind, fields), namespace)


def encode_successor(
    blob: bytes, changes: Mapping[str, Any], namespace: str, into: GrainType | None = None
) -> Draft:
    """The next version of a grain: its fields with some changed, derived from it.

    `into` another type, the fields go by name, and that type checks those that it declares.
    """
    kind = type_of(blob[2])
    if kind.opaque:
        cause = f"grains of type {kind.name} are opaque, so their fields cannot be changed"
        raise InvalidArgument(cause, reason="ERR_UNKNOWN_TYPE", field="hash")
    carried = payload_of(blob)
    if into and into is not kind:
        fields = {
            n: v for n, v in expand(kind, carried).items() if n not in changes and n != "type"
        }
        carried, kind = compact(into, fields), into
    changed = compact(kind, changes)
    parents = dict.fromkeys([address_of(blob), *(changed.get(DERIVED_FROM) or ())])
    renewed: Payload = {TYPE_KEY: None, CREATED_AT: None}
    payload = carried | renewed | changed | {DERIVED_FROM: list(parents)}
    return _draft(kind, payload, namespace, sensitivity=blob[1] >> 6)


def _draft(kind: GrainType, payload: Payload, namespace: str, sensitivity: int = 0) -> Draft:
    payload = complete(kind, payload)
    check_type_rules(kind, payload)
    if payload.setdefault(TYPE_KEY, kind.name) != kind.name:
        named = type_named(payload[TYPE_KEY]).name
        raise InvalidArgument(f'is "{named}", but the grain is of type {kind.name}', field="type")
    if payload.setdefault(NAMESPACE, namespace) != namespace:
        raise _other_namespace(payload[NAMESPACE], namespace)
    stamp = CREATED_AT not in payload
    if stamp:
        payload[CREATED_AT] = LATEST_MS
    return Draft(pack(kind.code, payload, sensitivity), stamp)


def pack(code: int, payload: Payload, sensitivity: int = 0) -> bytes:
    """The blob of a canonical payload that has its namespace and created_at."""
    flags = (max(sensitivity, _sensitivity(payload)) if _TAGS in payload else sensitivity) << 6
    if payload.get(_CONTENT_REFS):
        flags |= 0x08
    if payload.get(_EMBEDDING_REFS):
        flags |= 0x10
    slot_hint = namespace_hash(payload[NAMESPACE])
    blob = HEADER.pack(VERSION, flags, code, slot_hint, payload[CREATED_AT] // 1000)
    blob += _encode(payload)
    if len(blob) > limits.MAX_GRAIN_BYTES:
        raise limits.grain_too_large()
    return blob


def restamp(blob: bytes, payload: Payload, time_ms: int) -> bytes:
    """The blob with another created_at, which is also set in `payload`."""
    payload[CREATED_AT] = time_ms
    return blob[:5] + (time_ms // 1000).to_bytes(4) + _encode(payload)


def payload_of(blob: bytes) -> Payload:
    """The payload of a blob that is known to be sound."""
    uncopied = memoryview(blob) if len(blob) > _COPIED_BYTES else blob
    payload: Payload = _decode(uncopied[HEADER.size :])
    return payload


def fields_of(blob: bytes) -> dict[str, Any]:
    return expand(type_of(blob[2]), payload_of(blob))


def created_ms(blob: bytes, payload: Payload) -> int:
    """The time by which a grain is ordered. A foreign blob may have it only in its header."""
    given = payload.get(CREATED_AT)
    if type(given) is int and 0 <= given <= LATEST_MS:
        return given
    if type(given) is int or type(given) is float:
        return min(max(int(given), 0), LATEST_MS)
    return int.from_bytes(blob[5:9]) * 1000


def check_blob(blob: bytes, namespace: str | None = None) -> str | None:
    """Checks the structure of a blob written elsewhere, and returns the namespace that it names.

    A blob that names a namespace other than `namespace` is refused.
    """
    try:
        _check_header(blob)
        payload = _checked_payload(blob[HEADER.size :])
        if blob[1] >> 6 < _sensitivity(payload):
            cause = "its header gives a lower sensitivity than its tags need"
            raise InvalidArgument(cause, reason="ERR_SENSITIVITY_MISMATCH")
        own = check_namespace(payload[NAMESPACE]) if NAMESPACE in payload else None
    except InvalidArgument as error:
        raise error.within("blob") from None
    if own and namespace and own != namespace:
        raise _other_namespace(own, namespace)
    return own


def check_draft(draft: Draft, namespace: str) -> None:
    """Checks a draft that `encode` may not have made."""
    check_blob(draft.blob, namespace)
    if draft.vector is not None:
        check_packed_vector(draft.vector)
    if type(draft.stamp) is not bool:
        raise wrong_kind("true or false", draft.stamp).within("stamp")
    # Any other created_at might be narrower, and the blob would outgrow its limit when stamped.
    if draft.stamp and payload_of(draft.blob).get(CREATED_AT) != LATEST_MS:
        cause = f"needs a blob whose created_at is the placeholder {LATEST_MS}"
        raise InvalidArgument(cause, field="stamp")


def _check_header(blob: bytes) -> None:
    if type(blob) is not bytes:
        raise wrong_kind("bytes", blob)
    if len(blob) > limits.MAX_GRAIN_BYTES:
        raise limits.grain_too_large()
    if len(blob) <= HEADER.size:
        cause = f"has {len(blob)} bytes, and the smallest blob has 10"
        raise InvalidArgument(cause, reason="ERR_TOO_SHORT")
    if blob[0] in (0x84, 0xD2):  # how a COSE_Sign1 envelope starts
        raise InvalidArgument("signed blobs are not supported", reason="ERR_SIGNED_MISMATCH")
    if blob[0] != VERSION:
        cause = f"has format version {blob[0]}, and only version 1 is known"
        raise InvalidArgument(cause, reason="ERR_VERSION")
    for flag, form in _UNSUPPORTED_FLAGS.items():
        if blob[1] & flag:
            reason = "ERR_SIGNED_MISMATCH" if form == "signed" else "ERR_UNSUPPORTED"
            raise InvalidArgument(f"{form} blobs are not supported", reason=reason)
    if blob[2] == 0:
        raise InvalidArgument("has type byte 0, which is no type", reason="ERR_UNKNOWN_TYPE")


def _checked_payload(packed: bytes) -> Payload:
    try:
        payload = _decode(packed)
    except (ValueError, RecursionError, OverflowError) as error:
        cause = f"is corrupt: its payload is not valid MessagePack ({error})"
        raise InvalidArgument(cause, reason="ERR_CORRUPT") from None
    if type(payload) is not dict:
        raise InvalidArgument("its payload is not a map", reason="ERR_NOT_MAP")
    try:
        canonical = Canonicalizer().value(payload, depth=1)
    except InvalidArgument as error:
        if error.reason == error.default_reason:
            error.reason = "ERR_CORRUPT"
        raise
    # Decoders accept duplicate keys, wide integers and float32, so only the bytes can tell.
    if _encode(canonical) != packed or None in payload.values():
        raise InvalidArgument(
            "is corrupt: its payload is not canonical (sorted unique keys, smallest integers, "
            "float64, NFC text, no null fields)",
            reason="ERR_CORRUPT",
        )
    if TYPE_KEY not in payload:
        raise InvalidArgument("its payload has no type", reason="ERR_NO_TYPE")
    for key in STATUS.names.keys() & payload.keys():
        cause = "is kept by the store, and must not be in a blob"
        raise InvalidArgument(cause, field=STATUS.names[key])
    return payload


def _sensitivity(payload: Payload) -> int:
    if _TAGS not in payload:
        return 0
    tags = payload[_TAGS] if type(payload[_TAGS]) is list else [payload[_TAGS]]
    prefixes = (tag[: tag.find(":") + 1] for tag in tags if type(tag) is str)
    return max((_SENSITIVITY.get(prefix, 0) for prefix in prefixes), default=0)


def _other_namespace(own: str, wanted: str) -> InvalidArgument:
    cause = f"the grain names the namespace {own!r:.300}, but the call is for {wanted!r}"
    return InvalidArgument(cause, field="namespace")
