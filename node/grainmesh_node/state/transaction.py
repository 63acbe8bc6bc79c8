"""The changes that an operation can make to a namespace, each keeping every key consistent."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b

import msgspec

from grainmesh_api.codec import created_ms, payload_of
from grainmesh_api.grain import RETRACTED
from grainmesh_api.limits import MAX_RETRACTIONS
from grainmesh_api.payload import Payload
from grainmesh_node.state.grant import Grant
from grainmesh_node.storage import digests, indexes, journal, keys, records, usage, validity
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.journal import Change, Kind
from grainmesh_node.storage.keys import SEQ_BYTES
from grainmesh_node.storage.namespace import (
    NamespaceKeys,
    NamespaceReader,
    checked_address,
    tombstone,
)
from grainmesh_node.storage.overlay import Overlay
from grainmesh_node.storage.records import (
    CHECK_BYTES,
    NO_EMBEDDER,
    Model,
    Record,
    Seal,
    Vectors,
    encode,
)


class TextChange(msgspec.Struct, gc=False):
    """A grain as the keyword index should now hold it. Without a payload, it is gone."""

    seq: int
    code: int = 0
    payload: Payload | None = None
    current: bool = True
    new: bool = False
    size_bytes: int = 0  # of its blob


class Transaction(NamespaceKeys):
    """Reads through its own writes, then those of the entry's earlier commands, then RocksDB.

    Dropping it undoes it.
    """

    __slots__ = (
        "actor",
        "approvers",
        "below",
        "changes",
        "database",
        "erased",
        "grant",
        "model",
        "state",
        "texts",
        "time_ms",
        "vector_seqs",
        "was_due_ms",
        "writes",
    )

    def __init__(
        self,
        database: Database,
        below: dict[bytes, bytes | None],
        namespace: str,
        time_ms: int,
        model: Model | None,
    ) -> None:
        self.database = database
        self.below = below
        self.writes: dict[bytes, bytes | None] = {}
        # A closure, since a bound method stored on its own object would make a cycle.
        writes, read = self.writes, database.get
        super().__init__(
            lambda key: writes[key] if key in writes else below[key] if key in below else read(key),
            namespace,
        )
        self.time_ms = time_ms
        self.actor = ""  # who calls, if known
        self.grant: Grant | None = None  # what their token allows, if they have one
        self.approvers: Collection[str] = ()  # who voted for the write that a ballot carried
        self.model = model
        self.state = self.load_state()
        self.was_due_ms = self.state.due_ms
        self.erased = False  # whether it deleted content, which files hold until a purge
        self.changes: list[Change] = []
        self.texts: list[TextChange] = []
        self.vector_seqs: list[int] = []

    def record(self, seq: int) -> Record | None:
        """Acting on a damaged blob would make this replica differ from the others."""
        record = super().record(seq)
        if record:
            checked_address(record)
        return record

    @contextmanager
    def reader(self) -> Iterator[NamespaceReader]:
        """For scans, of the namespace as it is at this moment of the transaction."""
        prefix = self.prefix
        pending = {key: value for key, value in self.below.items() if key.startswith(prefix)}
        with self.database.latest() as stored:
            yield NamespaceReader(Overlay(stored, pending | self.writes), self.name)

    @contextmanager
    def undone_on_error(self, always: bool = False) -> Iterator[None]:
        writes, state, erased = dict(self.writes), encode(self.state), self.erased
        lists = [(items, len(items)) for items in (self.changes, self.texts, self.vector_seqs)]
        try:
            yield
        except Exception:
            always = True
            raise
        finally:
            if always:
                self.writes.clear()
                self.writes.update(writes)
                self.state, self.erased = records.decode_state(state), erased
                for items, length in lists:
                    del items[length:]

    def insert(
        self,
        address: bytes,
        blob: bytes,
        payload: Payload,
        vector: bytes | None,
        basis: bytes | None = None,
        seal: Seal = Seal.NONE,
        known_from: int | None = None,
    ) -> None:
        state, writes, prefix = self.state, self.writes, self.prefix
        seq = self.note(Change(Kind.ADD, address))
        number = seq.to_bytes(SEQ_BYTES)
        writes[prefix + keys.ADDRESS + address] = number
        record = Record(blob, address[:CHECK_BYTES], self.time_ms, None, None, None, basis, seal)
        if known_from is not None and known_from < self.time_ms:
            record.known_from = known_from
        writes[prefix + keys.RECORD + number] = encode(record)
        state.has_end_terms = state.has_end_terms or not state.total
        stem = prefix + indexes.CURRENT
        for key in indexes.index_keys(stem, seq, blob, payload, state.has_end_terms):
            writes[key] = b""
        if state.has_lapses is None and not state.total:
            state.has_lapses, state.lead_ms = False, 0
        known_ms = self.time_ms if record.known_from is None else record.known_from
        made_ms = created_ms(blob, payload)
        if made_ms > known_ms and state.lead_ms is not None:
            state.lead_ms = max(state.lead_ms, made_ms - known_ms)
        if validity.VALID_TO in payload:
            self._list_lapse(seq, validity.entry_for(record, payload))
        code, created_s = blob[2], made_ms // 1000
        is_first = code not in state.current and code not in state.superseded
        if is_first or created_s < state.earliest_s.get(code, 0):
            state.earliest_s[code] = created_s
        state.current[code] = state.current.get(code, 0) + 1
        state.dropped = False
        state.stored_bytes += (size_bytes := len(blob))
        if size_bytes >= digests.LARGE_BYTES:
            digests.remember(blob, address)
        self.texts.append(TextChange(seq, code, payload, True, True, size_bytes))
        if vector:
            self.put_vectors(seq, Vectors(self.model_for(vector).id, [vector], given=True))

    def retire(self, address: bytes, successor: bytes, time_ms: int) -> None:
        """Marks a current grain as superseded."""
        seq, record = self.require(address)
        payload = payload_of(record.blob)
        self._unlist(seq, record, payload)
        stem = self.prefix + indexes.SUPERSEDED
        for key in indexes.index_keys(stem, seq, record.blob, payload, self.state.has_end_terms):
            self.writes[key] = b""
        code = record.blob[2]
        self.state.superseded[code] = self.state.superseded.get(code, 0) + 1
        self.state.supersessions += 1
        record.superseded_at = time_ms
        self._point(seq, record, address, successor)
        if self.state.has_lapses:
            self._list_lapse(seq, validity.entry_for(record, payload))
        self.texts.append(TextChange(seq, code, payload, False, False, len(record.blob)))
        if self.vectors(seq):
            self.vector_seqs.append(seq)

    def relink(self, address: bytes, successor: bytes) -> None:
        """Gives a superseded grain a successor in place of one that is forgotten."""
        self._point(*self.require(address), address, successor)

    def _point(self, seq: int, record: Record, address: bytes, successor: bytes) -> None:
        record.superseded_by = successor
        self._put_record(seq, record)
        if not self.predecessor(successor):
            self.writes[self.prefix + keys.PREDECESSOR + successor] = address
        self.note(Change(Kind.SUPERSEDE, address, successor))

    def set_verification(self, address: bytes, status: str) -> None:
        seq, record = self.require(address)
        if (status == RETRACTED) != (record.verification_status == RETRACTED):
            record.retractions = (*record.retractions, self.time_ms)[-MAX_RETRACTIONS:]
        record.verification_status = status
        self._put_record(seq, record)
        self._list_lapse(seq, validity.entry_for(record, payload_of(record.blob)))
        self.note(Change(Kind.VERIFY, address, status.encode()))

    def date_retractions(self, address: bytes, times_ms: Iterable[int]) -> None:
        """For an imported grain. None lies ahead, so later ones keep the list in order."""
        seq, record = self.require(address)
        record.retractions = tuple(min(time_ms, self.time_ms) for time_ms in times_ms)
        self._put_record(seq, record)

    def lift(self, address: bytes, notice: bytes) -> None:
        seq, record = self.require(address)
        record.lifted = True
        self._put_record(seq, record)
        self.note(Change(Kind.LIFT, address, notice))

    def forget(self, address: bytes, cause: bytes | None = None) -> None:
        """Leaves a tombstone at the address, and removes its grain if there is one."""
        if found := self.find(address):
            seq, record = found
            self._unlist(seq, record, payload_of(record.blob))
            self.writes[self.prefix + keys.RECORD + seq.to_bytes(SEQ_BYTES)] = None
            self._list_lapse(seq, None)
            if self.state.has_usage and self.get(used := usage.key_of(self, seq)):
                self.writes[used] = None
            self.erased = True
            self.state.stored_bytes = max(self.state.stored_bytes - len(record.blob), 0)
            self._close_gap(address, record.superseded_by)
            self.texts.append(TextChange(seq))
            if vectors := self.vectors(seq):
                self.writes[self.prefix + keys.VECTORS + seq.to_bytes(SEQ_BYTES)] = None
                if vectors.model == self.state.model:
                    self.state.embedded -= 1
                    self.state.later_chunks -= len(vectors.chunks[1:])
                self.vector_seqs.append(seq)
        self.writes[self.prefix + keys.ADDRESS + address] = tombstone(self.time_ms)
        self.state.forgotten += 1
        self.note(Change(Kind.FORGET, address, cause))

    def _close_gap(self, address: bytes, successor: bytes | None) -> None:
        """Joins the versions on either side of a forgotten one. An old version stays old."""
        before = self.predecessor(address)
        if before is not None:
            self.writes[self.prefix + keys.PREDECESSOR + address] = None
        if successor is None:
            return
        if self.predecessor(successor) == address:
            self.writes[self.prefix + keys.PREDECESSOR + successor] = before or b""
        if before and (found := self.find(before)):
            found[1].superseded_by = successor
            self._put_record(*found)

    def _unlist(self, seq: int, record: Record, payload: Payload) -> None:
        old = record.superseded_by is not None
        stem = self.prefix + (indexes.SUPERSEDED if old else indexes.CURRENT)
        for key in indexes.index_keys(stem, seq, record.blob, payload, self.state.has_end_terms):
            self.writes[key] = None
        counts = self.state.superseded if old else self.state.current
        counts[record.blob[2]] -= 1
        if not counts[record.blob[2]]:
            del counts[record.blob[2]]

    def _list_lapse(self, seq: int, entry: bytes | None) -> None:
        if entry and self.state.has_lapses is False:
            self.state.has_lapses = True
        key = self.prefix + keys.LAPSE + seq.to_bytes(SEQ_BYTES)
        if self.state.has_lapses and (entry or self.get(key)):
            self.writes[key] = entry

    def _put_record(self, seq: int, record: Record) -> None:
        self.writes[self.prefix + keys.RECORD + seq.to_bytes(SEQ_BYTES)] = encode(record)

    def model_for(self, vector: bytes) -> Model:
        """The model that a given vector must fit. Without one, the first vector sets the size."""
        if self.model is None:
            self.model = Model(self.time_ms.to_bytes(8), NO_EMBEDDER, "", len(vector) // 4)
        self.model.check_size(vector)
        return self.model

    def has_vectors(self, seq: int, model: bytes) -> bool:
        vectors = self.vectors(seq)
        return vectors is not None and vectors.model == model

    def put_vectors(self, seq: int, vectors: Vectors) -> None:
        """Stores the vectors of a grain that has none under the present model."""
        self.follow_model()
        self.writes[self.prefix + keys.VECTORS + seq.to_bytes(SEQ_BYTES)] = encode(vectors)
        self.state.embedded += 1
        self.state.later_chunks += len(vectors.chunks[1:])
        self.vector_seqs.append(seq)

    def follow_model(self) -> None:
        state = self.state
        if self.model and state.model != self.model.id:
            state.model, state.embedded, state.embedded_seq = self.model.id, 0, 0
            state.later_chunks = 0

    def note(self, change: Change) -> int:
        self.changes.append(change)
        self.state.seq += 1
        return self.state.seq

    def finish(self) -> None:
        """Writes the journal entry and the namespace's state."""
        state = self.state
        seq = state.seq - len(self.changes)
        for start in range(0, len(self.changes), journal.MAX_CHANGES):
            changes = self.changes[start : start + journal.MAX_CHANGES]
            seq += len(changes)
            entry = journal.Entry(self.time_ms, self._actor_number(), changes)
            stored = journal.seal(self.name, state.head, seq, entry)
            self.writes[journal.key_of(self, seq)] = stored
            state.head = stored[: journal.LINK_BYTES]
        if self.writes or state.seq:
            if state.embedded and state.embedded == state.total:
                state.embedded_seq = state.seq
            key, value = self.prefix + keys.STATE, encode(state)
            # Answers are cached under this key, and a use or a feedback changes none of them.
            if self.changes or value != self.get(key):
                self.writes[key] = value

    def _actor_key(self, name: str) -> bytes:
        return self.prefix + keys.ACTOR_NUMBER + blake2b(name.encode(), digest_size=16).digest()

    def forget_actor(self, name: str) -> None:
        """The journal keeps the actor's number, and so still verifies."""
        if name == self.actor:
            self.actor = ""
        if number := self.get(key := self._actor_key(name)):
            self.writes[key] = self.writes[self.prefix + keys.ACTOR_NAME + number] = None
            self.erased = True

    def _actor_number(self) -> int:
        if not (actor := self.actor):
            return 0
        key = self._actor_key(actor)
        number = self.get(key)
        if number is None:
            self.state.actors += 1
            number = self.writes[key] = self.state.actors.to_bytes(SEQ_BYTES)
            self.writes[self.prefix + keys.ACTOR_NAME + number] = actor.encode()
        return int.from_bytes(number)


Observer = Callable[[int, Sequence[Transaction]], None]
"""Told of each entry's index and transactions, just before readers can see them."""
