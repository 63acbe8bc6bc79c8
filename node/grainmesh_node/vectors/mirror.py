"""Qdrant as a copy of the vectors in RocksDB, brought up to date a namespace at a time."""

import threading
from array import array
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import msgspec

from grainmesh_api.errors import Unavailable
from grainmesh_node.storage import keys, records, touched
from grainmesh_node.storage.database import Database, Snapshot
from grainmesh_node.storage.keys import SEQ_BYTES
from grainmesh_node.storage.namespace import NamespaceReader, namespaces
from grainmesh_node.storage.records import Model
from grainmesh_node.tenants import TAG_BYTES, tag_of, tenant_of
from grainmesh_node.vectors import stored
from grainmesh_node.vectors.engine import Engine, Point
from grainmesh_node.vectors.lag import REFILL, Lag, Owed

STEP_POINTS = 256

_FIRST_CHUNK = bytes(2)


def _point_id(tag: bytes, seq: int) -> bytes:
    return tag + seq.to_bytes(SEQ_BYTES) + _FIRST_CHUNK


class Mirror:
    """After any failure it forgets what it owes, and works that out again from the bookmark."""

    def __init__(self, database: Database, engine: Engine) -> None:
        self._database = database
        self._engine = engine
        self._lock, self._turnstile = threading.Lock(), threading.Lock()
        self._noted: Lag | None = None  # where writes are noted, also while `lag` is worked out
        self.lag: Lag | None = None
        self._model: Model | None = None
        self.durable_index = self.unsaved_points = 0

    def note(self, owed: Owed, *, pressing: bool) -> None:
        if lag := self._noted:
            lag.add(owed, pressing=pressing)

    def settle(self, namespace: str | None = None, model: Model | None = None) -> Lag | None:
        """Returns once the engine has the published vectors of that namespace, or of all."""
        lag, held = self.lag, self._model
        if namespace and model and lag and held and held.id == model.id and not lag.owes(namespace):
            return lag
        applied = touched.number_at(self._database, keys.APPLIED)
        while True:
            with self._turn() as (lag, snapshot):
                if lag is None:
                    return None
                self._copy(lag, snapshot, namespace, STEP_POINTS)
                if not lag.owes_up_to(namespace, applied):
                    return lag

    def step(self, points: int) -> None:
        with self._turn() as (lag, snapshot):
            if lag:
                self._copy(lag, snapshot, None, points)

    def search(
        self,
        namespace: str,
        tenants: list[str],
        model: Model,
        vector: bytes,
        limit: int,
        among: Collection[int] | None,
    ) -> list[tuple[int, float]]:
        tag, seq_end = tag_of(namespace), TAG_BYTES + SEQ_BYTES
        ids = None if among is None else [_point_id(tag, seq) for seq in among]
        # With another lag than it settled, the engine may have been emptied under the search.
        while lag := self.settle(namespace, model):
            try:
                found = self._engine.search(tenants, vector, limit, ids)
            except Unavailable:
                with self._lock:
                    if self.lag is lag:
                        self.lag = self._noted = None
                        raise
                continue
            if self.lag is lag:
                return [(int.from_bytes(point[TAG_BYTES:seq_end]), score) for point, score in found]
        return []

    def save(self) -> None:
        with self._turn() as (lag, snapshot):
            applied = touched.number_at(snapshot, keys.APPLIED)
            if lag is None or self._model is None:
                self.durable_index = applied
                return
            first = lag.first_entry()
            whole = applied if first is None else min(first - 1, applied)
            if first != REFILL and (whole > self.durable_index or self.unsaved_points):
                # The engine has all that is up to the first, and nothing that is past the second.
                marks = [touched.bookmark(snapshot, self._model.id, at) for at in (whole, applied)]
                self._engine.save(records.encode(marks))
                self.durable_index = whole
            self.unsaved_points = 0

    def drop(self) -> None:
        with self._lock:
            self.lag = self._noted = None
            self._engine.drop()

    @contextmanager
    def _turn(self) -> Iterator[tuple[Lag | None, Snapshot]]:
        """The engine's content for one thread, with no lag if the store has no model."""
        with self._turnstile:  # or a thread in a loop would take the lock again before any waiter
            self._lock.acquire()
        try:
            if self.lag is None:
                self._noted = Lag()
            with self._database.read() as snapshot:
                value = snapshot.get(keys.MODEL)
                model = records.decode_model(value) if value else None
                if model is None:
                    self.lag = self._noted = None
                elif self._noted and not (self.lag and self._model and self._model.id == model.id):
                    self.lag = None
                    self._resume(self._noted, snapshot, model)
                    self._model, self.lag = model, self._noted
                yield self.lag, snapshot
        except BaseException:
            self.lag = self._noted = None
            raise
        finally:
            self._lock.release()

    def _resume(self, lag: Lag, snapshot: Snapshot, model: Model) -> None:
        reached = _reached(snapshot, self._engine.bookmark(), model)
        self.durable_index = reached or 0
        if reached is None:
            self._engine.reset(model.dimensions)
            for reader in namespaces(snapshot):
                if seqs := _seq_range(reader):
                    lag.add(Owed(reader.name, REFILL, seqs), pressing=False)
        else:
            for touch in touched.since(snapshot, reached):
                if touch.vectors:
                    owed = Owed(touch.namespace, reached + 1, array("q", touch.vectors))
                    lag.add(owed, pressing=False)

    def _copy(self, lag: Lag, snapshot: Snapshot, namespace: str | None, points: int) -> None:
        assert self._model
        taken = lag.take(namespace, points, touched.number_at(snapshot, keys.APPLIED))
        changes: dict[bytes, Point | None] = {}
        for name, entry, seqs in taken:
            tag, reader = tag_of(name), NamespaceReader(snapshot, name)
            for seq, vector, current in stored.entries(reader, seqs, self._model):
                point = _point_id(tag, seq)
                if vector:
                    changes[point] = Point(point, tenant_of(name, current), vector)
                elif entry != REFILL:
                    changes[point] = None
        deletes = [point for point, upsert in changes.items() if upsert is None]
        self._engine.update([upsert for upsert in changes.values() if upsert], deletes)
        self.unsaved_points += len(changes)
        lag.done(taken)


def _reached(snapshot: Snapshot, bookmark: bytes | None, model: Model) -> int | None:
    try:
        marks = msgspec.msgpack.decode(bookmark or b"", type=tuple[bytes, bytes])
    except msgspec.DecodeError:
        return None
    whole, furthest = (touched.resume_from(snapshot, mark, model.id) for mark in marks)
    return None if furthest is None else whole


def _seq_range(reader: NamespaceReader) -> range:
    """Spans the grains that have vectors, which in a slot move may be ahead of the state."""
    prefix = reader.prefix + keys.VECTORS
    first = reader.snapshot.suffixes(prefix, b"", 1)
    if not first:
        return range(0)
    last = max(reader.load_state().seq, int.from_bytes(first[0]))
    for seq, _ in reader.snapshot.items(prefix, last.to_bytes(SEQ_BYTES)):
        last = int.from_bytes(seq)
    return range(int.from_bytes(first[0]), last + 1)
