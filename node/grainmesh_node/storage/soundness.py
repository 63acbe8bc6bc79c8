"""Checks a key and value that come from elsewhere: a backup, or a folder that is adopted."""

from collections.abc import Callable

import msgspec

from grainmesh_api.codec import check_blob
from grainmesh_api.errors import InvalidArgument
from grainmesh_node.storage import journal, keys, records
from grainmesh_node.storage.namespace import checked_address, decode_record


def _check_record(value: bytes) -> None:
    record = decode_record(value)
    checked_address(record)
    check_blob(record.blob)


_READERS: dict[bytes, Callable[[bytes], object]] = {
    keys.STATE: records.decode_state,
    keys.RECORD: _check_record,
    keys.VECTORS: records.decode_vectors,
    keys.JOURNAL: journal.entry_of,
    keys.STANDING: records.decode_standing,
    keys.LEASE: records.decode_lease,
    keys.BALLOT: records.decode_tally,
}


def check_value(suffix: bytes, value: bytes) -> None:
    """Raises unless the value can be read as what its key, after the namespace, says it is."""
    kind = suffix[:1]
    if kind in (keys.RECORD, keys.VECTORS, keys.JOURNAL) and len(suffix) != 1 + keys.SEQ_BYTES:
        raise InvalidArgument("a key is malformed", reason="ERR_CORRUPT")
    try:
        if kind in _READERS:
            _READERS[kind](value)
    except msgspec.DecodeError as error:
        raise InvalidArgument(f"a value is malformed: {error}", reason="ERR_CORRUPT") from None
