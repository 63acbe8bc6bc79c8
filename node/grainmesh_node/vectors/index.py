"""Vector search by namespace: small ones from memory, and the others by Qdrant."""

import logging
import math
import threading
import time
from array import array
from collections.abc import Collection, Sequence, Set

from grainmesh_api.errors import Error
from grainmesh_api.telemetry import traces
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.namespace import NamespaceReader, latest_state
from grainmesh_node.storage.records import Model
from grainmesh_node.vectors import stored
from grainmesh_node.vectors.cache import Cache, is_small
from grainmesh_node.vectors.engine import Engine
from grainmesh_node.vectors.lag import Lag, Owed
from grainmesh_node.vectors.mirror import STEP_POINTS, Mirror

logger = logging.getLogger(__name__)

_GATHER_S = 0.05
# Vectors that are searched from memory reach Qdrant after a pause this long, or at either bound.
_IDLE_S = 0.5
_MAX_LAG_S = 30.0
_MAX_LAG_POINTS = 131_072
# A step holds the GIL for about 5 µs a point, and searches from memory wait for it.
_GENTLE_STEP_POINTS = 64
_SAVE_EVERY_S = 30.0
_SAVE_AT_POINTS = 20_000  # searches wait for a save, which takes about 1 µs a point
_RETRY_S = 5.0
_MANY_IDS = 2048


class VectorIndex:
    """Writes update the cache, and only note what Qdrant lacks. A thread copies that from RocksDB,
    and a search that comes sooner reads it there. So a slow or absent Qdrant holds up no write.
    """

    def __init__(self, database: Database, engine: Engine) -> None:
        self._database = database
        self._engine = engine
        self._cache = Cache(database)
        self._mirror = Mirror(database, engine)
        self.deferred = self._mirror.deferred
        self._written_at = self._served_at = -math.inf
        self._wake, self._closing = threading.Event(), threading.Event()
        self._follower = threading.Thread(target=self._run, name="grainmesh-vectors", daemon=True)
        self._follower.start()

    @property
    def durable_index(self) -> int:
        return self._mirror.durable_index

    @property
    def lag(self) -> int:
        return lag.points if (lag := self._mirror.lag) else 0

    def observe(self, index: int, transactions: Sequence[Transaction]) -> None:
        for txn in transactions:
            if not txn.vector_seqs:
                continue
            self._cache.observe(txn)
            model = txn.model
            # From half the size on, so that Qdrant is ready when the namespace outgrows the cache.
            can_wait = (
                model is not None
                and self._cache.holds(txn.name, model)
                and is_small(2 * txn.state.vectors_under(model), model)
            )
            owed = Owed(txn.name, index, array("q", txn.vector_seqs))
            self._mirror.note(owed, pressing=not can_wait)
            self._written_at = time.monotonic()
            if not self._wake.is_set():
                self._wake.set()

    def settle(self, namespace: str, model: Model | None) -> None:
        """Returns once the cache or Qdrant has all of the namespace's published vectors."""
        if model and not self._cache.holds(namespace, model):
            self._mirror.settle(namespace, model)

    @traces.spanned("vector index search")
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
        """The nearest (seq, cosine), best first. Fewer than `limit` means there are no more.

        A grain in several chunks counts by the nearest of them.
        """
        if matrix := self._cache.matrix(namespace, model):
            self._served_at = matrix.searched_at
            return matrix.search(vector, limit, among, with_superseded)
        if among is not None and len(among) >= _MANY_IDS:
            # Qdrant takes 3 µs for each id. Twice the depth that their share suggests is cheaper.
            vectors = max(latest_state(self._database, namespace).embedded, len(among))
            depth = 2 * (limit + 10) * vectors // len(among)
            if depth < len(among):
                found = self._mirror.search(namespace, model, vector, depth, None, with_superseded)
                wanted = among if isinstance(among, Set) else set(among)
                allowed = [hit for hit in found if hit[0] in wanted]
                if len(allowed) >= limit or len(found) < depth:
                    return allowed[:limit]
        return self._mirror.search(namespace, model, vector, limit, among, with_superseded)

    def cosines(
        self, reader: NamespaceReader, model: Model, vector: bytes, seqs: list[int]
    ) -> dict[int, float]:
        """Of those grains that have a vector. RocksDB is quicker for a few than Qdrant."""
        if matrix := self._cache.matrix(reader.name, model):
            return dict(matrix.search(vector, len(seqs), seqs, with_superseded=True))
        return stored.cosines(reader, seqs, model, vector)

    def seqs(self, namespace: str, current: bool, model: Model, limit: int) -> set[int]:
        """The grains that Qdrant has under that standing, up to a limit."""
        return self._mirror.seqs(namespace, current, model, max(limit, 1000))

    def scrub(self) -> None:
        """Returns once the index holds no vector that RocksDB had lost before the call.

        Qdrant only marks a point as deleted, so its storage is removed and filled again. Meanwhile
        a search of a large namespace waits until most of that namespace is back.
        """
        self._cache.clear()
        self._mirror.drop()
        self._catch_up()

    def _catch_up(self) -> None:
        self._mirror.settle()
        self._mirror.save()

    def _run(self) -> None:
        save_at, due_at = time.monotonic() + _SAVE_EVERY_S, math.inf
        while True:
            lag = self._mirror.lag
            if not (lag and lag.points):
                due_at = math.inf
                self._wake.wait(max(save_at - time.monotonic(), 0))
            if self._closing.wait(_GATHER_S):
                return
            if self._database.room.is_spent:  # searches read what is owed from RocksDB
                continue
            self._wake.clear()
            due_at = min(due_at, time.monotonic() + _MAX_LAG_S)
            try:
                if self._mirror.lag is None:
                    self._mirror.step(0)
                while (lag := self._mirror.lag) and not self._closing.is_set():
                    if time.monotonic() >= due_at:
                        due_at = time.monotonic() + _MAX_LAG_S
                        lag.press_all()
                    if self._save_is_due(save_at) or not (points := self._step_points(lag)):
                        break
                    self._mirror.step(points)
                if self._save_is_due(save_at):
                    save_at = time.monotonic() + _SAVE_EVERY_S
                    self._mirror.save()
            except Error as error:
                logger.warning("the vector index is behind: %s", error)
                if self._closing.wait(_RETRY_S):
                    return

    def _save_is_due(self, save_at: float) -> bool:
        return time.monotonic() >= save_at or self._mirror.unsaved_points >= _SAVE_AT_POINTS

    def _step_points(self, lag: Lag) -> int:
        """How many points to copy now, if any."""
        if lag.points > _MAX_LAG_POINTS:
            return 4 * STEP_POINTS  # each step waits for the GIL, and must still outrun the writers
        busy_since = time.monotonic() - _IDLE_S
        searching, writing = self._served_at > busy_since, self._written_at > busy_since
        if not lag.points or ((searching or writing) and not lag.pressing):
            return 0
        return _GENTLE_STEP_POINTS if searching else STEP_POINTS

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._follower.join()
        self._cache.clear()
        try:
            if self._mirror.lag or self._written_at > -math.inf:
                self._database.room.check_floor()
                self._catch_up()
        except Error as error:
            logger.warning("the vector index will catch up at the next start: %s", error)
        finally:
            self._engine.close()
