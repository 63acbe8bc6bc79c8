"""The matrices of small namespaces, within a budget of memory and current with every write."""

import math
import threading
import time
from collections import OrderedDict

from grainmesh_api.limits import MIB
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.namespace import NamespaceReader, latest_state
from grainmesh_node.storage.records import Model
from grainmesh_node.vectors import stored
from grainmesh_node.vectors.matrix import Matrix, size_bytes

BUDGET_BYTES = 256 * MIB
# Up to here, scoring every vector takes no longer than asking Qdrant for the 50 that fusion needs.
MAX_VECTORS = 16_384
_MAX_MATRIX_BYTES = 25 * MIB
# Loading costs tens of searches, so more namespaces than fit must not keep displacing each other.
_KEPT_S = 60.0


def is_small(vectors: int, model: Model) -> bool:
    return vectors <= MAX_VECTORS and size_bytes(vectors, model) <= _MAX_MATRIX_BYTES


class Cache:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._matrices: OrderedDict[str, Matrix] = OrderedDict()  # least recently searched first
        self._loading: dict[str, list[Transaction]] = {}  # with the writes that came meanwhile
        self.size_bytes = 0

    def holds(self, namespace: str, model: Model) -> bool:
        matrix = self._matrices.get(namespace)
        return matrix is not None and matrix.model.id == model.id

    def observe(self, txn: Transaction) -> None:
        with self._lock:
            if txn.name in self._loading:
                self._loading[txn.name].append(txn)
                return
            if txn.name not in self._matrices and txn.model and _has_every_vector(txn):
                # So that the first search after a load finds it here. It displaces no other.
                wanted = size_bytes(txn.state.vectors_under(txn.model), txn.model)
                if self.size_bytes + wanted <= BUDGET_BYTES:
                    self._put(txn.name, Matrix(txn.model))
                    self._matrices.move_to_end(txn.name, last=False)
            self._apply(txn)

    def matrix(self, namespace: str, model: Model) -> Matrix | None:
        """All of the namespace's published vectors, or None if that search is for Qdrant."""
        now = time.monotonic()
        with self._lock:
            matrix = self._matrices.get(namespace)
            if matrix and matrix.model.id == model.id:
                matrix.searched_at = now
                self._matrices.move_to_end(namespace)
                return matrix
            count = latest_state(self._database, namespace).vectors_under(model)
            if namespace in self._loading or not is_small(count, model):
                return None
            self._remove(namespace)
            if not self._make_room(size_bytes(count, model), unused_since=now - _KEPT_S):
                return None
            meanwhile = self._loading[namespace] = []
        loaded = None
        try:
            loaded = self._load(namespace, model)
            loaded.searched_at = now
        finally:
            with self._lock:
                if self._loading.get(namespace) is meanwhile:
                    del self._loading[namespace]
                    if loaded:
                        self._put(namespace, loaded)
                        self._make_room()
                        for txn in meanwhile:
                            self._apply(txn)
        return loaded

    def clear(self) -> None:
        with self._lock:
            self._matrices.clear()
            self._loading.clear()
            self.size_bytes = 0

    def _load(self, namespace: str, model: Model) -> Matrix:
        matrix = Matrix(model)
        with self._database.read(namespace) as snapshot:
            reader = NamespaceReader(snapshot, namespace)
            matrix.change(stored.all_entries(reader, model))
        return matrix

    def _apply(self, txn: Transaction) -> None:
        matrix = self._matrices.get(txn.name)
        if matrix is None:
            return
        model, state = matrix.model, txn.state
        count = state.vectors_under(model)
        # Without a count, the model has changed, all is forgotten or the slot is being swept.
        if not (count and is_small(count, model) and txn.model and txn.model.id == model.id):
            self._remove(txn.name)
            return
        # Keys that are copied in make no changes, and may be ahead of the state.
        all_current = bool(txn.changes) and not state.superseded
        before = matrix.size_bytes
        matrix.change(stored.entries(txn, txn.vector_seqs, model, all_current=all_current))
        self.size_bytes += matrix.size_bytes - before
        self._make_room()

    def _make_room(self, wanted_bytes: int = 0, unused_since: float = math.inf) -> bool:
        while self.size_bytes + wanted_bytes > BUDGET_BYTES:
            oldest = next(iter(self._matrices), None)
            if oldest is None or self._matrices[oldest].searched_at > unused_since:
                return False
            self._remove(oldest)
        return True

    def _put(self, namespace: str, matrix: Matrix) -> None:
        self._matrices[namespace] = matrix
        self.size_bytes += matrix.size_bytes

    def _remove(self, namespace: str) -> None:
        if matrix := self._matrices.pop(namespace, None):
            self.size_bytes -= matrix.size_bytes


def _has_every_vector(txn: Transaction) -> bool:
    state = txn.state
    only_adds = bool(txn.changes) and not (state.supersessions or state.forgotten)
    return only_adds and state.embedded == len(txn.vector_seqs)
