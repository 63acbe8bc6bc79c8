"""When a grain is valid, and the list of those that can lapse: by a `valid_to`, or a retraction.

The list lets a count leave them out without reading any grain.
"""

import math
from collections.abc import Iterator

import msgspec

from grainmesh_api.grain import RETRACTED, Grain, shared_payload
from grainmesh_api.payload import Payload
from grainmesh_api.schema import COMMON
from grainmesh_node.storage import keys
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.storage.records import Record, encode

VALID_FROM, VALID_TO, INVALIDATION_TYPE = (
    COMMON.fields[name].key for name in ("valid_from", "valid_to", "invalidation_type")
)

# Blobs are canonical, so one without these bytes has no `valid_to` and need not be decoded.
_MAY_END = encode(VALID_TO)
_SEARCHED_BYTES = 4096  # a longer blob is usually quicker to decode than to search


class Lapse(msgspec.Struct, array_like=True, gc=False):
    code: int
    superseded: bool
    retracted: bool
    end_ms: int | float
    basis: bytes | None


_decode = msgspec.msgpack.Decoder(Lapse).decode


def _bound(given: object, otherwise: float) -> float:
    """A blob from elsewhere may have anything in place of a time."""
    return given if type(given) is int or type(given) is float else otherwise


def start_of(payload: Payload) -> float:
    return _bound(payload.get(VALID_FROM), -math.inf)


def end_of(payload: Payload) -> float:
    """The first millisecond at which it no longer holds."""
    return _bound(payload.get(VALID_TO), math.inf)


def can_end(grain: Grain) -> bool:
    """Whether it has a `valid_to`."""
    forms, blob = grain.forms, grain.blob
    if forms.can_end is None:
        lacks = forms.payload is None and len(blob) <= _SEARCHED_BYTES and _MAY_END not in blob
        forms.can_end = not lacks and VALID_TO in shared_payload(grain)
    return forms.can_end


def entry_for(record: Record, payload: Payload) -> bytes | None:
    retracted, end_ms = record.verification_status == RETRACTED, end_of(payload)
    if not retracted and end_ms == math.inf:
        return None
    superseded = record.superseded_by is not None
    return encode(Lapse(record.blob[2], superseded, retracted, end_ms, record.basis))


def lapses(reader: NamespaceReader) -> Iterator[Lapse]:
    return (_decode(value) for _, value in reader.snapshot.items(reader.prefix + keys.LAPSE))
