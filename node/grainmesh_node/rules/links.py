"""Walks between grains: along the versions of one, and along derivations."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from grainmesh_api.codec import payload_of
from grainmesh_api.payload import Payload
from grainmesh_node.rules import fields
from grainmesh_node.storage import indexes
from grainmesh_node.storage.namespace import NamespaceKeys, NamespaceReader, checked_address
from grainmesh_node.storage.records import Record

MAX_HOPS = 16


class Held(NamedTuple):
    """A stored grain, as rules see it."""

    address: bytes
    seq: int
    record: Record
    payload: Payload

    @property
    def code(self) -> int:
        return self.record.blob[2]


def find(space: NamespaceKeys, address: bytes | None) -> Held | None:
    found = space.find(address) if address else None
    return Held(address, *found, payload_of(found[1].blob)) if address and found else None


def require(space: NamespaceKeys, address: bytes) -> Held:
    seq, record = space.require(address)
    return Held(address, seq, record, payload_of(record.blob))


def held(seq: int, record: Record) -> Held:
    return Held(checked_address(record), seq, record, payload_of(record.blob))


def at(space: NamespaceKeys, seq: int) -> Held | None:
    record = space.record(seq)
    return held(seq, record) if record else None


def earlier(space: NamespaceKeys, address: bytes) -> Iterator[bytes]:
    while address := space.predecessor(address) or b"":
        yield address


def later(space: NamespaceKeys, address: bytes) -> Iterator[bytes]:
    """The last of these may be forgotten, or not imported yet."""
    while (found := space.find(address)) and (address := found[1].superseded_by or b""):
        yield address


def chain(space: NamespaceKeys, address: bytes) -> list[bytes]:
    return [*earlier(space, address), address, *later(space, address)]


def latest(space: NamespaceKeys, address: bytes) -> Held | None:
    """The current version, if the grain has one."""
    return find(space, [address, *later(space, address)][-1])


def ancestors(space: NamespaceKeys, parents: list[bytes]) -> Iterator[Held]:
    """Those grains and what they are derived from, nearest first."""
    seen: set[bytes] = set()
    for _ in range(MAX_HOPS):
        level = [address for address in dict.fromkeys(parents) if address not in seen]
        seen.update(level)
        parents = []
        for grain in filter(None, (find(space, address) for address in level)):
            yield grain
            parents += fields.addresses(grain.payload, "derived_from")


def term_of(field: str, address: bytes) -> bytes:
    return indexes.value_term(fields.INDEX[field], address.hex())


def referrers(reader: NamespaceReader, field: str, address: bytes) -> Iterator[Held]:
    """The grains, old versions too, that name the address in that field."""
    return filter(None, (at(reader, seq) for seq in reader.seqs_under(term_of(field, address))))


def _under_any(reader: NamespaceReader, terms: list[bytes]) -> Iterator[int]:
    """One pass in order. A seek for each term would step over the same deleted keys each time."""
    for stem in reader.stems(with_superseded=True):
        ahead = b""
        for term in sorted(terms):
            if term < ahead[: len(term)]:
                continue
            for ahead, _ in reader.snapshot.items(stem, term):
                if not ahead.startswith(term):
                    break
                yield indexes.seq_at(ahead)
            else:
                break


def descendants(
    reader: NamespaceReader, roots: Iterable[bytes], through: Iterable[str]
) -> Iterator[Held]:
    level = list(roots)
    seen = set(level)
    for _ in range(MAX_HOPS):
        terms, level = [term_of(name, parent) for parent in level for name in through], []
        for grain in filter(None, (at(reader, seq) for seq in _under_any(reader, terms))):
            if grain.address not in seen:
                seen.add(grain.address)
                level.append(grain.address)
                yield grain
