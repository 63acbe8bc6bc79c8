"""The addresses of large blobs that were hashed lately, since SHA-256 is half of reading one.

A blob is known again by its record's check and a 128-bit checksum, which is forty times as quick.
A damaged one has another checksum, and so is hashed and found out.
"""

import secrets
from hashlib import sha256

from xxhash import xxh3_128_digest

from grainmesh_node.storage.records import CHECK_BYTES

LARGE_BYTES = 16 * 1024

_MAX_KNOWN = 4096
_SEED = secrets.randbits(64)

_known: dict[bytes, bytes] = {}


def remember(blob: bytes, address: bytes) -> None:
    if len(_known) >= _MAX_KNOWN:
        _known.clear()
    _known[address[:CHECK_BYTES] + xxh3_128_digest(blob, _SEED)] = address


def address_of(blob: bytes, check: bytes) -> bytes:
    """The blob's SHA-256, which is expected to start with `check`."""
    address = _known.get(check + xxh3_128_digest(blob, _SEED))
    if address is None:
        remember(blob, address := sha256(blob).digest())
    return address
