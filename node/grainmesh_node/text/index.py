"""Keeps the keyword index up with the writes: tantivy's files, and tails of newer grains.

A commit takes milliseconds, so it runs behind the writes, and the tail makes a grain searchable
from the moment that it is acknowledged.
"""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from grainmesh_api.errors import Unavailable
from grainmesh_api.grain import shared_payload
from grainmesh_api.limits import MIB
from grainmesh_api.telemetry import traces
from grainmesh_api.telemetry.deferred import Deferred
from grainmesh_api.telemetry.redaction import words_of
from grainmesh_api.turns import in_turns
from grainmesh_node.state.transaction import TextChange, Transaction
from grainmesh_node.storage import keys, touched
from grainmesh_node.storage.database import Database, Snapshot
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.storage.room import is_no_space
from grainmesh_node.tenants import tenant_of, tenants_of
from grainmesh_node.text import analysis
from grainmesh_node.text.checksums import damaged_files
from grainmesh_node.text.overlay import Overlay
from grainmesh_node.text.postings import MAX_DOCUMENTS, MAX_TERMS
from grainmesh_node.text.resident import Resident
from grainmesh_node.text.segments import Segments, Update
from grainmesh_node.text.tails import Tails
from grainmesh_node.text.updates import changes_since, update_of

logger = logging.getLogger(__name__)

_COMMIT_AFTER_S = 0.25  # without a write
_COMMIT_WITHIN_S = 10.0  # fewer, larger segments are merged less often
_COMMIT_AT_BYTES = 8 * MIB
_MAX_TAIL_BYTES = 64 * MIB
_READ_TOGETHER = 32  # changes; analysed in a row, each takes half the time of one alone
_MAX_UNREAD_BYTES = 256 * 1024  # about 10 ms of work, which falls to a later write or search
_WRITTEN_TOGETHER = 128
_SLOW_TAIL_DOCUMENTS = 200  # a search reads its namespace's whole tail


class TextIndex:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._folder = folder
        self._lock = threading.Condition()
        self._unread: list[tuple[str, TextChange]] = []  # a search first reads these into tails
        self._unread_bytes = 0
        self._tails = Tails()
        self._during_commit: list[Update] | None = None
        self._during_scrub: list[Update] | None = None
        self._committing = threading.Lock()
        self._aside = folder.with_name(f"{folder.name}.scrub")
        shutil.rmtree(self._aside, ignore_errors=True)
        self._resident = Resident(self._read_namespace)
        self._hurry = self._closing = False
        self._starved = False  # the writer met a full disk, so only the tails have the changes
        self.failure: Exception | None = None
        self.deferred = Deferred()
        with database.read() as snapshot:
            self._index = self.durable_index = touched.number_at(snapshot, keys.APPLIED)
            self._recover(snapshot, folder)
        self._committer = threading.Thread(target=self._run, name="grainmesh-bm25", daemon=True)
        self._committer.start()

    @property
    def lag(self) -> int:
        """The changes that are searched from memory, because tantivy has not committed them."""
        return len(self._unread) + self._tails.count_documents()

    def _recover(self, snapshot: Snapshot, folder: Path) -> None:
        try:
            self._segments = Segments(folder, fresh=False)
            self._searcher = self._segments.searcher()
            reached = touched.resume_from(snapshot, self._searcher.bookmark, analysis.VERSION)
        except ValueError:  # tantivy's word for a missing or damaged index
            reached = None
        if reached == self._index:
            return
        if reached is None:
            logger.info("building the keyword index")
            self._segments = Segments(folder, fresh=True)
        try:
            for namespace, change in changes_since(snapshot, reached):
                _write(self._segments, update_of(namespace, change))
            self._segments.commit(touched.bookmark(snapshot, analysis.VERSION, self._index))
        except BaseException:
            self._segments.close()
            raise
        self._searcher = self._segments.searcher()

    def observe(self, index: int, transactions: Sequence[Transaction]) -> None:
        changes = [(txn.name, change) for txn in transactions for change in txn.texts]
        size_bytes = sum([change.size_bytes for _, change in changes])
        if len(changes) > len(transactions) + _READ_TOGETHER or size_bytes > _MAX_UNREAD_BYTES:
            # Searches wait for the lock, so a large batch is analysed outside it.
            updates = (update_of(*change) for change in in_turns(changes))
            while step := list(islice(updates, _READ_TOGETHER)):
                with self._lock:
                    self._read_changes(step)
            changes, size_bytes = [], 0
        with self._lock:
            if self.failure:
                return
            was_idle = self._index == self.durable_index
            self._index = index
            self._unread += changes
            self._unread_bytes += size_bytes
            if len(self._unread) >= _READ_TOGETHER or self._unread_bytes > _MAX_UNREAD_BYTES:
                self._read_changes()
            if was_idle or self._tails.size_bytes > _COMMIT_AT_BYTES:
                self._lock.notify_all()
            while self._tails.size_bytes > _MAX_TAIL_BYTES and not (
                self.failure or self._database.room.is_spent
            ):
                self._lock.wait(_COMMIT_AFTER_S)

    def _read_changes(self, later: Sequence[Update] = ()) -> None:
        unread, self._unread, self._unread_bytes = self._unread, [], 0
        try:
            if not self.failure:
                updates = [*(update_of(*change) for change in unread), *later]
                self._resident.take(updates)
                self._take(updates)
        except ValueError as error:
            self._fail(error)

    def _take(self, updates: list[Update]) -> None:
        self._tails.add(updates)
        if self._during_scrub is not None:
            self._during_scrub += updates
        if self._during_commit is not None:
            self._during_commit += updates
        elif not self._starved:
            try:
                for update in updates:
                    _write(self._segments, update)
            except ValueError as error:
                self._starve(error)

    def _starve(self, error: ValueError) -> None:
        """Raises the error, unless it came for want of room."""
        if not (self._database.room.shortage or is_no_space(error)):
            raise error
        self._starved, self._during_commit = True, None

    def _run(self) -> None:
        try:
            while self._await_work():
                with self._committing:
                    try:
                        self._commit()
                    except ValueError as error:
                        with self._lock:
                            self._starve(error)
                        if self._closing:
                            return
        except Exception as error:
            with self._lock:
                self._fail(error)

    def _fail(self, error: Exception) -> None:
        """RocksDB has every grain, so writes go on; only keyword search stops."""
        logger.error("the keyword index stopped: %s", error)
        self.failure = error
        self._tails = Tails()
        self._lock.notify_all()

    def _await_work(self) -> bool:
        with self._lock:
            self._lock.wait_for(lambda: self._closing or self._index != self.durable_index)
            seen, due_at = -1, time.monotonic() + _COMMIT_WITHIN_S
            while seen != self._index and time.monotonic() < due_at:
                seen = self._index
                if self._lock.wait_for(self._is_urgent, _COMMIT_AFTER_S):
                    break
            # The tails serve until there is room. The writer may have failed already, unseen.
            while (is_spent := self._database.room.is_spent) and not self._closing:
                self._starved = True
                self._lock.wait(_COMMIT_AFTER_S)
            finished = self._closing and (self._index == self.durable_index or is_spent)
            return not (finished or self.failure)

    def _is_urgent(self) -> bool:
        return self._closing or self._hurry or self._tails.size_bytes > _COMMIT_AT_BYTES

    def _commit(self, successor: Segments | None = None) -> None:
        later: list[Update] = []
        with self._lock:
            self._read_changes()
            if self.failure:
                return
            index, self._during_commit, self._hurry = self._index, later, False
            growth = self._tails.growth(self._searcher)
            missed = self._during_scrub or []
            lost, self._starved = self._tails.updates() if self._starved else None, False
            if successor:
                self._during_scrub = None
        bookmark = touched.bookmark(self._database, analysis.VERSION, index)
        if successor:
            for update in missed:
                _write(successor, update)
            self._replace_segments(successor, bookmark)
        else:
            if lost is not None:
                self._segments.close()  # a new writer starts from the last commit
                for update in lost:
                    _write(self._segments, update)
            with self.deferred.batch("text index commit", lambda write: write.last <= index):
                self._segments.commit(bookmark)
        searcher = self._segments.searcher()
        with self._lock:
            searcher.carry_over(self._searcher, growth)
            self._searcher, self.durable_index = searcher, index
            self._tails = Tails()
            self._tails.add(later)
            self._lock.notify_all()
        # Searches wait for the lock, so what came meanwhile goes to tantivy a little at a time.
        while self._during_commit is not None:
            time.sleep(0)
            with self._lock:
                for update in later[:_WRITTEN_TOGETHER]:
                    _write(self._segments, update)
                del later[:_WRITTEN_TOGETHER]
                self._during_commit = later or None

    def _replace_segments(self, successor: Segments, bookmark: bytes) -> None:
        """Searches go on in the old files, which stay mapped. A crash here means a rebuild."""
        successor.commit(bookmark)
        successor.close()
        self._segments.close()
        self._folder.rename(self._aside / "old")
        (self._aside / "new").rename(self._folder)
        self._segments = Segments(self._folder, fresh=False)

    def scrub(self, go_on: Callable[[], object]) -> None:
        """Builds the index again beside the one in use, and swaps them.

        A deleted document's terms stay until its segment is merged, and tantivy's bindings cannot
        ask for a merge. `go_on` is called now and then, and raises to end the work.
        """
        self._aside.mkdir(exist_ok=True)
        successor = Segments(self._aside / "new", fresh=True)
        try:
            self._fill(successor, go_on)
            with self._committing:
                try:
                    self._commit(successor)
                except Exception as error:
                    with self._lock:
                        self._fail(error)
            self._check_running()
            shutil.rmtree(self._aside)
        finally:
            with self._lock:
                self._during_scrub = None
            successor.close()
            shutil.rmtree(self._aside, ignore_errors=True)

    def _fill(self, successor: Segments, go_on: Callable[[], object]) -> None:
        self._take_missed()
        changed: set[tuple[str, int]] = set()  # since then, so the snapshot's version is not wanted
        with self._database.read() as snapshot:
            stored = iter(in_turns(changes_since(snapshot, None)))
            while step := list(islice(stored, _READ_TOGETHER)):
                go_on()
                for update in self._take_missed():
                    changed.add(update[:2])
                    _write(successor, update)
                for namespace, change in step:
                    if change.payload is not None and (namespace, change.seq) not in changed:
                        _write(successor, update_of(namespace, change))
        # The slow part of a commit, and its merges, while the index in use still commits.
        successor.commit(b"")
        successor.close()

    def _take_missed(self) -> list[Update]:
        """The updates since the last call."""
        with self._lock:
            self._read_changes()
            self._check_running()
            missed, self._during_scrub = self._during_scrub, []
        return missed or []

    def _check_running(self) -> None:
        if self.failure:
            cause = f"the keyword index stopped ({words_of(self.failure)}); open the store again"
            raise Unavailable(cause, reason="ERR_STORAGE")

    @traces.spanned("text index search")
    def search(
        self,
        namespace: str,
        terms: list[str],
        limit: int,
        among: Collection[int] | None,
        *,
        with_superseded: bool,
        has_deletions: bool,
    ) -> tuple[list[tuple[int, float]], dict[str, float]]:
        """The best (seq, score), best first, and the rarity of each term in the namespace.

        Fewer than `limit` hits means that there are no more.
        """
        with self._lock:
            self._catch_up()
        if postings := self._resident.get(namespace):
            return postings.search(terms, limit, among, with_superseded)
        overlay = self._overlay(namespace, tenants_of(namespace, with_superseded))
        documents, length = size = overlay.size()
        if not length:
            return [], {}
        # Well within the limits, as superseded versions and later writes must fit too.
        if 2 * documents <= MAX_DOCUMENTS and 2 * length <= MAX_TERMS:
            self._resident.missed(namespace, documents)
        return overlay.search(terms, limit, among, size, has_deletions)

    def faults(self) -> list[str]:
        """What is wrong with the index as a whole."""
        if self.failure:
            return [f"the keyword index stopped: {self.failure}"]
        damaged = damaged_files(self._folder)
        if damaged:
            with self._committing:  # a scrub may have been swapping the folder
                damaged = damaged_files(self._folder)
        return [f"the keyword index's file {name} is damaged" for name in damaged]

    def seqs(self, namespace: str, current: bool) -> set[int]:
        """Every grain that the index has under that standing."""
        tenant = tenant_of(namespace, current)
        _, searcher, fresh, replaced = self._overlay(namespace, [tenant])
        return searcher.seqs(tenant).difference(replaced).union(doc.seq for doc in fresh)

    def _catch_up(self) -> None:
        if self._unread:
            self._read_changes()
        self._check_running()

    def _read_namespace(self, namespace: str) -> Iterator[Update]:
        with self._database.read(namespace) as snapshot:
            # A damaged grain ends the load. Left out, it would go missing unnoticed.
            for seq, grain in in_turns(NamespaceReader(snapshot, namespace).preload()):
                change = TextChange(seq, grain.blob[2], shared_payload(grain), new=True)
                change.current = grain.superseded_by is None
                yield update_of(namespace, change)

    def _overlay(self, namespace: str, tenants: list[str]) -> Overlay:
        with self._lock:
            self._catch_up()
            tail = self._tails.by_namespace.get(namespace)
            if tail is None:
                return Overlay(tenants, self._searcher, [], set())
            if len(tail.documents) + len(tail.replaced) > _SLOW_TAIL_DOCUMENTS:
                self._hurry = True
                self._lock.notify_all()
            fresh = [doc for doc in tail.documents.values() if doc.tenant in tenants]
            return Overlay(tenants, self._searcher, fresh, set(tail.replaced))

    def close(self) -> None:
        with self._lock:
            self._closing = True
            self._lock.notify_all()
        self._committer.join()
        self._resident.close()
        self._segments.close()


def _write(segments: Segments, update: Update) -> None:
    namespace, seq, doc, new = update
    if not new:
        segments.delete(seq, tenants_of(namespace, with_superseded=True))
    if doc:
        segments.add(doc)
