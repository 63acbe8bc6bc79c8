"""Reading one namespace's keys, from a snapshot or from a transaction."""

from collections.abc import Callable, Iterator
from hashlib import sha256

import msgspec

from grainmesh_api.errors import Error, no_such_grain
from grainmesh_api.grain import UNVERIFIED, Forms, Grain
from grainmesh_node.storage import digests, indexes, keys, records
from grainmesh_node.storage.database import Database, Snapshot
from grainmesh_node.storage.keys import SEQ_BYTES
from grainmesh_node.storage.records import CHECK_BYTES, Model, NamespaceState, Record, Seal, Vectors

_MAX_CACHED_BLOB_BYTES = 8192

FORGOTTEN = -1
"""In place of a seq: the address has a tombstone."""


def tombstone(time_ms: int) -> bytes:
    """The value of a forgotten address. Its length tells it from a seq."""
    return time_ms.to_bytes(8)


def is_tombstone(value: bytes) -> bool:
    return len(value) != SEQ_BYTES


def checked_address(record: Record) -> bytes:
    blob = record.blob
    is_large = len(blob) >= digests.LARGE_BYTES
    address = digests.address_of(blob, record.check) if is_large else sha256(blob).digest()
    if address[:CHECK_BYTES] != record.check:
        cause = f"the stored blob of grain {record.check.hex()}… no longer matches its address"
        raise Error(f"{cause}; run `grainmesh verify`", reason="ERR_INTEGRITY")
    return address


def check_stored(key: bytes, value: bytes | None) -> None:
    """Raises if a namespace's key holds a damaged grain."""
    if value and key[len(keys.prefix_of(keys.namespace_of(key))) :][:1] == keys.RECORD:
        checked_address(decode_record(value))


def decode_record(value: bytes) -> Record:
    try:
        return records.decode_record(value)
    except msgspec.DecodeError as error:
        cause = f"a stored grain is damaged ({error}); run `grainmesh verify`"
        raise Error(cause, reason="ERR_INTEGRITY") from None


class NamespaceKeys:
    __slots__ = ("get", "name", "prefix")

    def __init__(self, get: Callable[[bytes], bytes | None], name: str) -> None:
        self.get = get
        self.name = name
        self.prefix = keys.prefix_of(name)

    def stems(self, with_superseded: bool) -> list[bytes]:
        """What comes before a term in the keys of the current grains, and then of the others."""
        current = self.prefix + indexes.CURRENT
        return [current, self.prefix + indexes.SUPERSEDED] if with_superseded else [current]

    def load_state(self) -> NamespaceState:
        value = self.get(self.prefix + keys.STATE)
        return records.decode_state(value) if value else NamespaceState()

    def seq_of(self, address: bytes) -> int:
        """The grain's number; 0 if the address is unknown, and FORGOTTEN if it is that."""
        value = self.get(self.prefix + keys.ADDRESS + address)
        if value is None:
            return 0
        return FORGOTTEN if is_tombstone(value) else int.from_bytes(value)

    def record(self, seq: int) -> Record | None:
        value = self.get(self.prefix + keys.RECORD + seq.to_bytes(SEQ_BYTES))
        return decode_record(value) if value else None

    def find(self, address: bytes) -> tuple[int, Record] | None:
        seq = self.seq_of(address)
        record = self.record(seq) if seq > 0 else None
        return (seq, record) if record else None

    def require(self, address: bytes) -> tuple[int, Record]:
        found = self.find(address)
        if found is None:
            raise no_such_grain(self.name, address.hex())
        return found

    def vectors(self, seq: int) -> Vectors | None:
        value = self.get(self.prefix + keys.VECTORS + seq.to_bytes(SEQ_BYTES))
        return records.decode_vectors(value) if value else None

    def given_vector(self, seq: int, model: Model | None) -> bytes | None:
        """The one that a caller gave under that model. The store could not compute it again."""
        vectors = self.vectors(seq)
        is_kept = vectors and vectors.given and model and vectors.model == model.id
        return vectors.chunks[0] if vectors and is_kept else None

    def predecessor(self, address: bytes) -> bytes | None:
        return self.get(self.prefix + keys.PREDECESSOR + address)

    def standing(self, address: bytes) -> records.Standing | None:
        value = self.get(self.prefix + keys.STANDING + address)
        return records.decode_standing(value) if value else None

    def allows(self, basis: bytes, time_ms: int) -> bool:
        """Whether grains may rest on that address. One that is not a consent here binds nothing."""
        standing = self.standing(basis)
        return standing.holds_at(time_ms) if standing else self.seq_of(basis) != FORGOTTEN

    def actor_name(self, number: int) -> str | None:
        """None if the name was erased."""
        name = self.get(self.prefix + keys.ACTOR_NAME + number.to_bytes(SEQ_BYTES))
        return name.decode() if name else None if number else ""

    def grain(self, record: Record) -> Grain:
        """The record as callers see it. Hashing the blob also proves that it is whole."""
        address = checked_address(record)
        return Grain(
            address.hex(),
            self.name,
            record.blob,
            record.stored_at,
            record.superseded_by.hex() if record.superseded_by else None,
            record.superseded_at,
            record.verification_status or UNVERIFIED,
            record.seal is Seal.TALLY,
            Forms(record.basis, record.known_from, record.retractions),
        )


class NamespaceReader(NamespaceKeys):
    __slots__ = ("snapshot",)

    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self.get = snapshot.get
        self.name = name
        self.prefix = keys.prefix_of(name)
        self.snapshot = snapshot

    def grain_at(self, seq: int, keep: bool = True) -> Grain | None:
        """The grain, unless it rests on a consent that has ended.

        With `keep`, it is left decoded for the next reader. Long scans do without.
        """
        key, snapshot = self.prefix + keys.RECORD + seq.to_bytes(SEQ_BYTES), self.snapshot
        cached = snapshot.cache.entries.get(key)
        grain: Grain
        if cached and cached[0] <= snapshot.edition:
            grain = cached[1]
        elif value := snapshot.get(key):
            grain = self.grain(decode_record(value))
            if keep and len(value) <= _MAX_CACHED_BLOB_BYTES:
                snapshot.cache.keep(snapshot.edition, key, grain, decoded_bytes(grain))
        else:
            return None
        if grain.forms.basis and not self.allows(grain.forms.basis, snapshot.now_ms()):
            return None
        return grain.__copy__()

    def preload(self) -> Iterator[tuple[int, Grain]]:
        """Every version, hidden or not. Current ones stay decoded if that displaces nothing."""
        snapshot, cache = self.snapshot, self.snapshot.cache
        for seq, record in self.records():
            grain = self.grain(record)
            size_bytes = decoded_bytes(grain)
            fits = len(grain.blob) <= _MAX_CACHED_BLOB_BYTES and size_bytes <= cache.room_bytes
            if fits and not grain.superseded_by:
                key = self.prefix + keys.RECORD + seq.to_bytes(SEQ_BYTES)
                cache.keep(snapshot.edition, key, grain, size_bytes)
            yield seq, grain

    def grain_of(self, address: bytes, keep: bool = True) -> Grain | None:
        seq = self.seq_of(address)
        return self.grain_at(seq, keep) if seq > 0 else None

    def seqs_under(self, term: bytes) -> Iterator[int]:
        """The grains that have an index term: the current ones, and then the superseded."""
        for stem in self.stems(with_superseded=True):
            for position, _ in self.snapshot.items(stem + term):
                yield indexes.seq_at(position)

    def records(self, after_seq: int = 0) -> Iterator[tuple[int, Record]]:
        """The grains in the order in which they were written."""
        start = after_seq.to_bytes(SEQ_BYTES) + b"\0"
        for seq, value in self.snapshot.items(self.prefix + keys.RECORD, start):
            yield int.from_bytes(seq), decode_record(value)


def decoded_bytes(grain: Grain) -> int:
    """About how much memory a grain takes in all its forms."""
    return 1000 + 6 * len(grain.blob)


def latest_state(database: Database, namespace: str) -> NamespaceState:
    """The state as last written, which may be a moment ahead of what readers see."""
    return NamespaceKeys(database.get, namespace).load_state()


def namespaces(snapshot: Snapshot, start: bytes = b"") -> Iterator[NamespaceReader]:
    """Every namespace whose keys are not below `start`, in the order of its keys."""
    while (found := snapshot.suffixes(b"", start, 1)) and found[0] < keys.NAMESPACES_END:
        reader = NamespaceReader(snapshot, keys.namespace_of(found[0]))
        yield reader
        start = keys.after(reader.prefix)
