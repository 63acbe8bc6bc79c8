"""Qdrant as a copy of the vectors in RocksDB, brought up to date a namespace at a time."""

import math
import struct
import threading
from array import array
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from operator import itemgetter

import msgspec

from grainmesh_api.errors import Unavailable
from grainmesh_api.telemetry.deferred import Deferred
from grainmesh_node.embedding.chunks import MAX_CHUNKS
from grainmesh_node.state import cell_keys
from grainmesh_node.storage import keys, records, touched
from grainmesh_node.storage.database import Database, Snapshot
from grainmesh_node.storage.keys import SEQ_BYTES
from grainmesh_node.storage.namespace import (
    NamespaceKeys,
    NamespaceReader,
    latest_state,
    namespaces,
)
from grainmesh_node.storage.records import Model
from grainmesh_node.tenants import TAG_BYTES, tag_of, tenant_of, tenants_of
from grainmesh_node.vectors import stored
from grainmesh_node.vectors.engine import Engine, Point
from grainmesh_node.vectors.lag import REFILL, Lag, Owed
from grainmesh_node.vectors.matrix import Matrix

STEP_POINTS = 256

_MAX_SCORED_POINTS = 6000  # a search that is owed more copies the excess first
_CHUNK_AT = TAG_BYTES + SEQ_BYTES  # in a point's id
_WIDEN_BY = 4


def _point_id(tag: bytes, seq: int, chunk: int) -> bytes:
    return tag + seq.to_bytes(SEQ_BYTES) + chunk.to_bytes(2)


def _any_vector(model: Model) -> bytes:
    return struct.pack("<f", 1) * model.dimensions


class Mirror:
    """After any failure it forgets what it owes, and works that out again from the bookmark."""

    def __init__(self, database: Database, engine: Engine) -> None:
        self._database = database
        self._engine = engine
        self._lock, self._turnstile = threading.Lock(), threading.Lock()
        self._noted: Lag | None = None  # where writes are noted, also while `lag` is worked out
        self.lag: Lag | None = None
        self.deferred = Deferred()
        self._model: Model | None = None
        self.durable_index = self.unsaved_points = 0

    def note(self, owed: Owed, *, pressing: bool) -> None:
        if lag := self._noted:
            lag.add(owed, pressing=pressing)

    def settle(self, namespace: str | None = None, model: Model | None = None) -> None:
        """Returns once the engine has the published vectors of that namespace, or of all."""
        if namespace and model and (lag := self._lag_under(model)) and not lag.owes(namespace):
            return
        applied = touched.number_at(self._database, keys.APPLIED)
        while (lag := self.step(STEP_POINTS, namespace)) and lag.owes_up_to(namespace, applied):
            pass

    def step(self, points: int, namespace: str | None = None) -> Lag | None:
        with self._turn() as (lag, snapshot):
            if lag:
                self._copy(lag, snapshot, namespace, points)
            return lag

    def search(
        self,
        namespace: str,
        model: Model,
        vector: bytes,
        limit: int,
        among: Collection[int] | None,
        with_superseded: bool,
    ) -> list[tuple[int, float]]:
        """Scores here what the engine lacks, which takes a tenth of the time of copying it."""
        tenants = tenants_of(namespace, with_superseded)
        while lag := self._lag_under(model) or self.step(0):
            owed = lag.seqs(namespace, int(_MAX_SCORED_POINTS / self._chunks_a_grain(namespace)))
            if owed is None:
                self.step(STEP_POINTS, namespace)
                continue
            fresh: list[tuple[int, float]] = []
            stale: set[int] = set()
            if owed:
                with self._database.read(namespace, scans=False) as snapshot:
                    reader = NamespaceReader(snapshot, namespace)
                    entries = list(stored.entries(reader, owed, model))
                stale = {
                    seq for seq, v, current in entries if not (v and (current or with_superseded))
                }
                (matrix := Matrix(model)).change(entries)
                fresh = matrix.search(vector, limit, among, with_superseded)
            found = self._ask(lag, namespace, tenants, vector, limit + len(stale), among)
            if found is not None:
                hits = {seq: score for seq, score in found + fresh if seq not in stale}
                return sorted(hits.items(), key=itemgetter(1), reverse=True)[:limit]
        return []

    def seqs(self, namespace: str, current: bool, model: Model, limit: int) -> set[int]:
        """What the engine itself has once it is settled."""
        anywhere, tenants = _any_vector(model), [tenant_of(namespace, current)]
        while lag := self._lag_under(model) or self.step(0):
            self.settle(namespace, model)
            found = self._ask(lag, namespace, tenants, anywhere, limit, None)
            if found is not None:
                return {seq for seq, _ in found}
        return set()

    def _lag_under(self, model: Model) -> Lag | None:
        lag, held = self.lag, self._model
        return lag if held and held.id == model.id else None

    def _ask(
        self,
        lag: Lag,
        namespace: str,
        tenants: list[str],
        vector: bytes,
        limit: int,
        among: Collection[int] | None,
    ) -> list[tuple[int, float]] | None:
        """None if `lag` was given up meanwhile, since the engine may have been emptied."""
        ids = None if among is None else self._ids_of(namespace, among)
        points = math.ceil(limit * self._chunks_a_grain(namespace))
        while True:
            try:
                found = self._engine.search(tenants, vector, points, ids)
            except Unavailable:
                with self._lock:
                    if self.lag is not lag:
                        return None
                    self.lag = self._noted = None
                raise
            if self.lag is not lag:
                return None
            nearest: dict[int, float] = {}
            for point, score in found:
                nearest.setdefault(int.from_bytes(point[TAG_BYTES:_CHUNK_AT]), score)
            if len(nearest) >= limit or len(found) < points:
                return list(nearest.items())[:limit]
            points *= _WIDEN_BY

    def _chunks_a_grain(self, namespace: str) -> float:
        state = latest_state(self._database, namespace)
        return 1 + state.later_chunks / max(state.embedded, 1)

    def _ids_of(self, namespace: str, seqs: Collection[int]) -> list[bytes]:
        tag, source = tag_of(namespace), NamespaceKeys(self._database.get, namespace)
        if not source.load_state().later_chunks:
            return [_point_id(tag, seq, 0) for seq in seqs]
        counts = ((seq, len(held.chunks)) for seq in seqs if (held := source.vectors(seq)))
        return [_point_id(tag, seq, chunk) for seq, count in counts for chunk in range(count)]

    def save(self) -> None:
        if self.unsaved_points:
            self._engine.prepare_save()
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
                model = cell_keys.model(snapshot.get)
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
        upserts: dict[bytes, Point] = {}
        deletes: list[bytes] = []
        for name, entry, seqs in taken:
            tag, reader = tag_of(name), NamespaceReader(snapshot, name)
            for seq, vectors, current in stored.entries(reader, seqs, self._model):
                for chunk, vector in enumerate(vectors):
                    point = _point_id(tag, seq, chunk)
                    upserts[point] = Point(point, tenant_of(name, current), vector)
                if not vectors and entry != REFILL:
                    deletes.append(_point_id(tag, seq, 0))
        if deletes:
            deletes += self._later_chunks(deletes, {owed.namespace for owed in taken}, self._model)
        reach = {name: math.inf if entry == REFILL else entry for name, entry, _ in taken}
        with self.deferred.batch(
            "vector index copy", lambda w: w.last <= reach.get(w.namespace, 0)
        ):
            self._engine.update(list(upserts.values()), deletes)
        self.unsaved_points += len(upserts) + len(deletes)
        lag.done()

    def _later_chunks(self, firsts: list[bytes], names: set[str], model: Model) -> list[bytes]:
        """The other points of forgotten grains. Only the engine still knows which were long.

        The second chunk tells, so it comes last: a delete that is cut short can then be repeated.
        """
        tenants = [tenant for name in names for tenant in tenants_of(name, with_superseded=True)]
        seconds = [first[:_CHUNK_AT] + (1).to_bytes(2) for first in firsts]
        held = self._engine.search(tenants, _any_vector(model), len(seconds), seconds)
        later = range(MAX_CHUNKS - 1, 0, -1)
        return [second[:_CHUNK_AT] + chunk.to_bytes(2) for second, _ in held for chunk in later]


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
