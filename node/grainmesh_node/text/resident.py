"""Which small namespaces have their postings in memory: those that are searched often."""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from grainmesh_api.limits import MIB
from grainmesh_node.text.postings import Postings
from grainmesh_node.text.segments import Update

BUDGET_BYTES = 96 * MIB

# Loading costs as much as dozens of searches, and so a larger namespace waits for more of them.
_SEARCHES_TO_LOAD, _DOCUMENTS_A_SEARCH = 4, 256
_SEARCHES_TO_RETRY = 100_000
_KEPT_S = 60.0  # so that more namespaces than fit do not keep displacing each other
_MAX_COUNTED = 10_000


class Resident:
    """`read` gives all that a namespace has in RocksDB, at some time after it is called."""

    def __init__(self, read: Callable[[str], Iterable[Update]]) -> None:
        self._read = read
        self._lock = threading.Lock()
        self._held: OrderedDict[str, Postings] = OrderedDict()  # least recently searched first
        self._size_bytes = 0
        self._misses: Counter[str] = Counter()
        self._asked: set[str] = set()  # waiting to be loaded, or being so
        self._loading: tuple[str, list[Update]] | None = None  # with the updates that came since
        self._loader = ThreadPoolExecutor(1, "grainmesh-postings")

    def take(self, updates: list[Update]) -> None:
        with self._lock:
            for update in updates:
                if update[0] in self._held:
                    self._put(update)
                elif self._loading and self._loading[0] == update[0]:
                    self._loading[1].append(update)
            self._make_room(BUDGET_BYTES, time.monotonic())

    def get(self, namespace: str) -> Postings | None:
        with self._lock:
            if postings := self._held.get(namespace):
                postings.searched_at = time.monotonic()
                self._held.move_to_end(namespace)
            return postings

    def missed(self, namespace: str, documents: int = 0) -> None:
        """Tells of a search in a namespace that may be small enough, but was not here."""
        with self._lock:
            if namespace in self._held or namespace in self._asked:
                return
            if len(self._misses) > _MAX_COUNTED:
                self._misses.clear()
            self._misses[namespace] += 1
            needed = _SEARCHES_TO_LOAD + documents // _DOCUMENTS_A_SEARCH
            if self._misses[namespace] >= needed and len(self._asked) < _MAX_COUNTED:
                del self._misses[namespace]
                self._asked.add(namespace)
                self._loader.submit(self._load, namespace)

    def _load(self, namespace: str) -> None:
        postings, whole = Postings(), False
        since: list[Update] = []
        with self._lock:
            if self._make_room(BUDGET_BYTES - MIB, time.monotonic() - _KEPT_S):
                self._loading = namespace, since
        try:
            updates = self._read(namespace) if self._loading else None
            whole = updates is not None and all(postings.put(u[1], u[2]) for u in updates)
            postings.prepare()
        finally:
            with self._lock:
                if whole and all(postings.put(seq, doc) for _, seq, doc, _ in since):
                    postings.searched_at = time.monotonic()
                    self._held[namespace] = postings
                    self._size_bytes += postings.size_bytes
                elif self._loading:  # its old versions make it too large, or a grain is damaged
                    self._misses[namespace] = -_SEARCHES_TO_RETRY
                self._asked.discard(namespace)
                self._loading = None

    def _put(self, update: Update) -> None:
        postings = self._held[update[0]]
        before = postings.size_bytes
        if postings.put(update[1], update[2]):
            self._size_bytes += postings.size_bytes - before
        else:
            self._drop(update[0])

    def _drop(self, namespace: str) -> None:
        if postings := self._held.pop(namespace, None):
            self._size_bytes -= postings.size_bytes

    def _make_room(self, at_most_bytes: int, unused_since: float) -> bool:
        while self._size_bytes > at_most_bytes:
            oldest = next(iter(self._held), None)
            if oldest is None or self._held[oldest].searched_at > unused_since:
                return False
            self._drop(oldest)
        return True

    def close(self) -> None:
        self._loader.shutdown(cancel_futures=True)
