"""Computes the vectors of grains after their writes are acknowledged, and logs them."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from grainmesh_api.codec import payload_of
from grainmesh_api.errors import PASSING, Error, Unavailable
from grainmesh_api.telemetry.deferred import Deferred
from grainmesh_api.telemetry.redaction import words_of
from grainmesh_node.embedding.chunks import chunks_of
from grainmesh_node.embedding.embedder import Embedder
from grainmesh_node.embedding.refusals import embed_grains
from grainmesh_node.state import commands
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.namespace import NamespaceReader, checked_address, namespaces
from grainmesh_node.storage.records import Model
from grainmesh_node.telemetry.applying import note_unembedded
from grainmesh_node.text.forms import embedding_text

logger = logging.getLogger(__name__)

_GRAINS_A_ROUND = 128
_CHARS_A_ROUND = 32_000  # keeps a round short, since a waiting recall goes next
_MAX_SKIPPED_A_ROUND = 10_000
_RETRY_S = 1.0
_RESUBMIT_S = 0.1


class Backlog:
    def __init__(
        self,
        database: Database,
        embedder: Embedder,
        model: Model,
        submit: Callable[[commands.PutVectors, str], object],
        is_ours: Callable[[str], bool],
    ) -> None:
        """`is_ours` tells whether this replica, of those in its cell, embeds a namespace."""
        self._is_ours = is_ours
        self._theirs: set[str] = set()  # namespaces with pending grains that a peer should embed
        self._database = database
        self._embedder = embedder
        self.model = model
        self._submit = submit
        self._changed = threading.Condition()
        self._queue: dict[str, None] = {}  # namespaces that may have pending grains, in turn
        self._awaited: list[str] = []
        self._failure: Exception | None = None
        self._rounds = self._applied = 0
        self._closing = False
        self._deferred = Deferred()
        self._worker = threading.Thread(target=self._run, name="grainmesh-embed", daemon=True)

    def start(self) -> None:
        self._worker.start()

    def observe(self, _index: int, transactions: Sequence[Transaction]) -> None:
        if not transactions:
            return
        note_unembedded(self._deferred)
        with self._changed:
            for txn in transactions:
                self._theirs.discard(txn.name)
                if txn.state.pending(self.model):
                    self._queue[txn.name] = None
            self._applied += 1
            if self._queue or self._awaited:
                self._changed.notify_all()

    def reconsider(self) -> None:
        """Call this when `is_ours` may have changed its answers."""
        with self._changed:
            self._queue.update(dict.fromkeys(self._theirs))
            self._theirs.clear()
            self._changed.notify_all()

    def wait(self, namespace: str, mark: int, timeout_s: float) -> bool:
        """Puts the namespace first, and tells whether its grains up to `mark` got their vectors."""
        deadline = time.monotonic() + timeout_s
        with self._changed:
            self._awaited.append(namespace)
            self._queue[namespace] = None
            self._changed.notify_all()
            first_round = self._rounds
        try:
            while True:
                applied = self._applied
                if self._has_reached(namespace, mark):
                    return True
                self._database.room.check_growth()  # or each recall would wait in vain
                with self._changed:
                    if self._failure and self._rounds > first_round:
                        cause = f"vectors cannot be computed: {words_of(self._failure)}"
                        raise Unavailable(cause, reason="ERR_EMBEDDER")
                    left_s = deadline - time.monotonic()
                    if left_s <= 0 or self._closing:
                        return False
                    if applied == self._applied:
                        self._changed.wait(left_s)
        finally:
            with self._changed:
                self._awaited.remove(namespace)

    def _has_reached(self, namespace: str, mark: int) -> bool:
        with self._database.read(namespace, scans=False) as snapshot:
            state = NamespaceReader(snapshot, namespace).load_state()
        return not state.pending(self.model) or state.embedded_under(self.model)[1] >= mark

    def _run(self) -> None:
        with self._database.read() as snapshot:
            behind = [r.name for r in namespaces(snapshot) if r.load_state().pending(self.model)]
        with self._changed:
            self._queue.update(dict.fromkeys(behind))
        while namespace := self._next_turn():
            failure = None
            try:
                self._embed(namespace)
            except Exception as error:  # were this thread to end, every flush would wait for good
                failure = error
            with self._changed:
                if failure and not self._failure:
                    logger.warning("vectors cannot be computed, and will be retried: %s", failure)
                self._failure = failure
                self._rounds += 1
                self._changed.notify_all()
                if failure:
                    self._queue[namespace] = None
                    self._changed.wait_for(lambda: self._closing, _RETRY_S)

    def _next_turn(self) -> str | None:
        """Those that somebody waits for, but every fourth round the others, so none starves."""
        with self._changed:
            while True:
                self._changed.wait_for(lambda: self._closing or self._queue)
                if self._closing:
                    return None
                awaited = [name for name in self._awaited if name in self._queue]
                choices = awaited if awaited and self._rounds % 4 else [next(iter(self._queue))]
                namespace = choices[self._rounds % len(choices)]
                del self._queue[namespace]
                if self._is_ours(namespace):
                    return namespace
                self._theirs.add(namespace)

    def _embed(self, namespace: str) -> None:
        self._database.room.check_growth()
        with self._database.read(namespace) as snapshot:
            texts, upto_seq = self._pending_texts(NamespaceReader(snapshot, namespace))
        if upto_seq:
            first_seq, size = min(texts, default=upto_seq), {"grainmesh.batch.size": len(texts)}
            with self._deferred.each("embed", namespace, first_seq, upto_seq, size):
                self._embed_texts(namespace, texts, upto_seq)

    def _embed_texts(self, namespace: str, texts: dict[int, list[str]], upto_seq: int) -> None:
        computed = embed_grains(self._embedder, list(texts.values()))
        if len(computed) < len(texts):
            upto_seq = list(texts)[len(computed)] - 1
        chunks: dict[int, list[bytes]] = {}
        for seq, vectors in zip(texts, computed, strict=False):
            chunks[seq] = list(filter(None, vectors))
            if None in vectors:
                logger.warning("the model refuses text of grain %d, which gets no vector", seq)
        # Applying it puts the namespace back in the queue if grains are left.
        self._log(commands.PutVectors(self.model.id, upto_seq, chunks), namespace)

    def _log(self, vectors: commands.PutVectors, namespace: str) -> None:
        """An election or a slot move is no failure of the embedder, and wastes none of its work."""
        while True:
            try:
                self._submit(vectors, namespace)
                return
            except Error as error:
                if error.reason not in PASSING:
                    raise
            with self._changed:
                if self._changed.wait_for(lambda: self._closing, _RESUBMIT_S):
                    return
                if not self._is_ours(namespace):
                    self._theirs.add(namespace)
                    return

    def _pending_texts(self, reader: NamespaceReader) -> tuple[dict[int, list[str]], int]:
        """The chunks of the next grains without vectors, and the seq up to which that is all."""
        state = reader.load_state()
        if not state.pending(self.model):
            return {}, 0
        texts: dict[int, list[str]] = {}
        chars = 0
        for seen, (seq, record) in enumerate(reader.records(state.embedded_under(self.model)[1])):
            vectors = reader.vectors(seq)
            if vectors is None or vectors.model != self.model.id:
                checked_address(record)
                text = embedding_text(record.blob[2], payload_of(record.blob))
                texts[seq] = chunks_of(text, self._embedder.chunk_bytes)
                chars += sum(map(len, texts[seq]))
            if (
                len(texts) >= _GRAINS_A_ROUND
                or chars >= _CHARS_A_ROUND
                or seen >= _MAX_SKIPPED_A_ROUND
            ):
                return texts, seq
        return texts, state.seq

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._worker.join()
