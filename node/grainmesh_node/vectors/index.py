"""Keeps Qdrant in step with the vectors in RocksDB, and searches it by namespace."""

import logging
import struct
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from grainmesh_api.errors import Error, Unavailable
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys, records, touched
from grainmesh_node.storage.database import Database, Snapshot
from grainmesh_node.storage.keys import SEQ_BYTES
from grainmesh_node.storage.namespace import NamespaceReader, namespaces
from grainmesh_node.storage.records import Model
from grainmesh_node.tenants import TAG_BYTES, tag_of, tenant_of, tenants_of
from grainmesh_node.vectors.engine import Engine, Point

logger = logging.getLogger(__name__)

_GATHER_S = 0.05
_SAVE_EVERY_S = 30.0
_SAVE_AT_POINTS = 20_000  # searches wait for a save, which takes about 1 µs a point
_RETRY_S = 5.0
_POINTS_AN_UPDATE = 256
_FIRST_CHUNK = bytes(2)


def _point_id(tag: bytes, seq: int) -> bytes:
    return tag + seq.to_bytes(SEQ_BYTES) + _FIRST_CHUNK


class VectorIndex:
    """Writes only note that a namespace is behind. A thread then copies its vectors from RocksDB,
    and a search that comes sooner does so itself. So a slow or absent Qdrant holds up no write.
    """

    def __init__(self, database: Database, engine: Engine) -> None:
        self._database = database
        self._engine = engine
        self._lock = threading.Lock()  # over the engine's content
        self._reached: int | None = None  # None until the engine's bookmark has been checked
        self._model_id = b""
        self._behind: dict[str, int] = {}  # the last index that changed a namespace's vectors
        self._wake, self._closing = threading.Event(), threading.Event()
        self.durable_index = self._unsaved_points = 0
        self._follower = threading.Thread(target=self._run, name="grainmesh-vectors", daemon=True)
        self._follower.start()

    def observe(self, index: int, transactions: Sequence[Transaction]) -> None:
        for txn in transactions:
            if txn.vector_seqs:
                self._behind[txn.name] = index
                if not self._wake.is_set():
                    self._wake.set()

    def settle(self, namespace: str, model: Model | None) -> None:
        """Returns once the engine has all of the namespace's published vectors."""
        reached = self._reached
        behind = reached is None or self._behind.get(namespace, 0) > reached
        if model and (behind or model.id != self._model_id):
            self._catch_up(save=False)

    def search(
        self,
        namespace: str,
        model: Model,
        vector: bytes,
        limit: int,
        among: Collection[int] | None,
        *,
        with_superseded: bool,
    ) -> list[tuple[int, float]]:
        """The nearest (seq, cosine), best first. Fewer than `limit` means there are no more."""
        tenants = tenants_of(namespace, with_superseded)
        return self._nearest(namespace, tenants, model, vector, limit, among)

    def seqs(self, namespace: str, current: bool, model: Model, limit: int) -> set[int]:
        """The grains that the index has under that standing, up to a limit."""
        anywhere = struct.pack("<f", 1) * model.dimensions
        tenants = [tenant_of(namespace, current)]
        found = self._nearest(namespace, tenants, model, anywhere, max(limit, 1000), None)
        return {seq for seq, _ in found}

    def _nearest(
        self,
        namespace: str,
        tenants: list[str],
        model: Model,
        vector: bytes,
        limit: int,
        among: Collection[int] | None,
    ) -> list[tuple[int, float]]:
        self.settle(namespace, model)
        tag = tag_of(namespace)
        ids = None if among is None else [_point_id(tag, seq) for seq in among]
        try:
            found = self._engine.search(tenants, vector, limit, ids)
        except Unavailable:
            self._reached = None
            raise
        seq_end = TAG_BYTES + SEQ_BYTES
        return [(int.from_bytes(point[TAG_BYTES:seq_end]), score) for point, score in found]

    def _run(self) -> None:
        save_at = time.monotonic() + _SAVE_EVERY_S
        while True:
            self._wake.wait(max(save_at - time.monotonic(), 0))
            if self._closing.wait(_GATHER_S):
                return
            self._wake.clear()
            save = time.monotonic() >= save_at or self._unsaved_points >= _SAVE_AT_POINTS
            if save:
                save_at = time.monotonic() + _SAVE_EVERY_S
            try:
                self._catch_up(save)
            except Error as error:
                logger.warning("the vector index is behind: %s", error)
                if self._closing.wait(_RETRY_S):
                    return

    def _catch_up(self, save: bool) -> None:
        with self._lock, self._database.read() as snapshot:
            applied = touched.number_at(snapshot, keys.APPLIED)
            stored_model = snapshot.get(keys.MODEL)
            if stored_model is None:
                self.durable_index = applied
                return
            model = records.decode_model(stored_model)
            try:
                reached = self._reached if model.id == self._model_id else None
                if reached is None:
                    reached = touched.resume_from(snapshot, self._engine.bookmark(), model.id)
                    self.durable_index = reached or 0
                if reached is None:
                    self._engine.reset(model.dimensions)
                self._copy(_changes_since(snapshot, reached), model)
                if reached is None or (save and applied > self.durable_index):
                    self._engine.save(touched.bookmark(snapshot, model.id, applied))
                    self.durable_index, self._unsaved_points = applied, 0
            except BaseException:
                self._reached = None
                raise
            self._reached, self._model_id = applied, model.id

    def _copy(self, changes: Iterator[tuple[NamespaceReader, int]], model: Model) -> None:
        while group := list(islice(changes, _POINTS_AN_UPDATE)):
            points = {_point_id(tag_of(reader.name), seq): (reader, seq) for reader, seq in group}
            upserts: list[Point] = []
            deletes: list[bytes] = []
            for point, (reader, seq) in points.items():
                vectors, record = reader.vectors(seq), reader.record(seq)
                if record and vectors and vectors.model == model.id and vectors.chunks:
                    tenant = tenant_of(reader.name, record.superseded_by is None)
                    upserts.append(Point(point, tenant, vectors.chunks[0]))
                else:
                    deletes.append(point)
            self._engine.update(upserts, deletes)
            self._unsaved_points += len(points)

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._follower.join()
        try:
            if self._reached is not None or self._behind:
                self._catch_up(save=True)
        except Error as error:
            logger.warning("the vector index will catch up at the next start: %s", error)
        finally:
            self._engine.close()


def _changes_since(snapshot: Snapshot, index: int | None) -> Iterator[tuple[NamespaceReader, int]]:
    """The grains whose vectors an index lacks that has reached `index`, or that is empty."""
    seqs: Iterable[int]
    if index is None:
        for reader in namespaces(snapshot):
            seqs = (int.from_bytes(seq) for seq, _ in snapshot.items(reader.prefix + keys.VECTORS))
            yield from ((reader, seq) for seq in seqs)
    else:
        for touch in touched.since(snapshot, index):
            reader = NamespaceReader(snapshot, touch.namespace)
            yield from ((reader, seq) for seq in touch.vectors)
