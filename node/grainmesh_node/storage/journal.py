"""A namespace's journal: a hash-linked entry for each operation, with addresses and no content.

Every change has the next seq. An entry is stored under the seq of its last change, as its link
followed by its body; the link is the SHA-256 of the previous link, that seq and the body.
"""

from collections.abc import Iterator
from enum import IntEnum
from hashlib import sha256

import msgspec

from grainmesh_api import limits
from grainmesh_api.codec import namespace_hash
from grainmesh_node.storage import keys, records
from grainmesh_node.storage.keys import SEQ_BYTES
from grainmesh_node.storage.namespace import NamespaceKeys, NamespaceReader

LINK_BYTES = 32
MAX_CHANGES = limits.MAX_BATCH_GRAINS
"""An operation with more takes several entries, so that each fits in a reply. No add does."""


class Kind(IntEnum):
    ADD = 1
    SUPERSEDE = 2  # detail: the successor's address
    FORGET = 3  # detail: why, unless it was asked for by its address
    VERIFY = 4  # detail: the new verification status
    LIFT = 5  # detail: the address of the notice
    EXPIRY = 6  # no address; detail: the times, as JSON
    DROP = 7  # no address
    DECAY = 8  # no address; detail: the settings, as JSON


class Change(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    kind: Kind
    address: bytes
    detail: bytes | None = None


class Entry(msgspec.Struct, array_like=True):
    time_ms: int
    actor: int  # a number whose name can be erased; 0 for a caller without identity
    changes: list[Change]


_decode = msgspec.msgpack.Decoder(Entry).decode


def link(namespace: str, previous: bytes, seq: int, body: bytes) -> bytes:
    start = previous or namespace_hash(namespace)
    return sha256(start + seq.to_bytes(SEQ_BYTES) + body).digest()


def linked_entry(
    namespace: str, previous: tuple[int, bytes], seq: int, stored: bytes
) -> Entry | None:
    """The entry, if it is, unchanged, the one that follows that seq and link."""
    if stored[:LINK_BYTES] != link(namespace, previous[1], seq, stored[LINK_BYTES:]):
        return None
    entry = entry_of(stored)
    return entry if previous[0] + len(entry.changes) == seq else None


def key_of(space: NamespaceKeys, seq: int) -> bytes:
    return space.prefix + keys.JOURNAL + seq.to_bytes(SEQ_BYTES)


def seal(namespace: str, previous: bytes, seq: int, entry: Entry) -> bytes:
    """The stored form of the entry that ends at `seq`."""
    body = records.encode(entry)
    return link(namespace, previous, seq, body) + body


def entry_of(stored: bytes) -> Entry:
    return _decode(stored[LINK_BYTES:])


def stored_entries(reader: NamespaceReader, after_seq: int = 0) -> Iterator[tuple[int, bytes]]:
    """The entries that have a change after that seq, each with its own last seq."""
    start = (after_seq + 1).to_bytes(SEQ_BYTES)
    for seq, stored in reader.snapshot.items(reader.prefix + keys.JOURNAL, start):
        yield int.from_bytes(seq), stored
