"""The slot of a namespace: the unit in which data is placed on cells."""

from grainmesh_api.codec import namespace_hash

SLOTS = 1024


def slot_of(namespace: str) -> int:
    """The top 10 bits of the namespace's SHA-256, which a blob's header also carries."""
    return int.from_bytes(namespace_hash(namespace)[:2]) >> 6


def first_slot(place: bytes) -> int:
    """The slot in which a page of namespaces starts."""
    return min(int.from_bytes(place[:2].ljust(2, b"\0")), SLOTS - 1)
