"""A storage node: takes calls, logs the writes, and answers the reads."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from grainmesh_api import calls, request_ids
from grainmesh_api.errors import Error, Unavailable
from grainmesh_api.limits import REQUEST_WINDOW_MS
from grainmesh_consensus.local import LocalLog
from grainmesh_consensus.log import Log, StateMachine
from grainmesh_node import writes
from grainmesh_node.clock import Clock
from grainmesh_node.embedding import choice
from grainmesh_node.embedding.backlog import Backlog
from grainmesh_node.embedding.embedder import Embedder
from grainmesh_node.query import listings
from grainmesh_node.query.recall import Recaller
from grainmesh_node.state import commands
from grainmesh_node.state.machine import Machine
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys, touched
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.folder import DataFolder, sync_folder
from grainmesh_node.storage.namespace import NamespaceReader, latest_state
from grainmesh_node.storage.records import NO_EMBEDDER
from grainmesh_node.text.index import TextIndex
from grainmesh_node.vectors.edge import EdgeEngine
from grainmesh_node.vectors.engine import Engine
from grainmesh_node.vectors.index import VectorIndex

R = TypeVar("R")

_TRIM_EVERY_ENTRIES = 20_000
_LISTINGS: dict[type, Callable[[NamespaceReader, Any], Any]] = {
    calls.Get: listings.get,
    calls.Scan: listings.scan,
    calls.Count: listings.count,
    calls.History: listings.history,
    calls.Export: listings.export,
}


class Node:
    """Thread-safe. With `reindex`, both indexes are built again and the model may change."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        embedder: str | None = None,
        qdrant_url: str | None = None,
        reindex: bool = False,
        open_log: Callable[[StateMachine], Log] = LocalLog,
    ) -> None:
        self._clock = Clock()
        self._calls_running: set[object] = set()
        self._closing = False
        self._close_lock = threading.Lock()
        with ExitStack() as stack:
            folder = DataFolder(path)
            stack.callback(folder.close)
            self.database = Database(folder.rocksdb)
            stack.callback(self.database.close)
            sync_folder(folder.path)
            sync_folder(folder.path.parent)
            self.machine = Machine(self.database)
            loaded = choice.load_embedder(embedder, self.machine.model)
            if loaded:
                stack.callback(loaded.close)
            if reindex:
                shutil.rmtree(folder.text_index, ignore_errors=True)
            self._texts = TextIndex(self.database, folder.text_index)
            stack.callback(self._texts.close)
            engine = self._open_engine(folder, qdrant_url)
            if reindex and self.machine.model:
                engine.reset(self.machine.model.dimensions)
            self._vectors = VectorIndex(self.database, engine)
            stack.callback(self._vectors.close)
            self.machine.observers += [self._texts.observe, self._vectors.observe, self._trim]
            self.log = open_log(self.machine)
            stack.callback(self.log.close)

            self._backlog = self._start_embedding(loaded, reindex)
            if self._backlog:
                stack.callback(self._backlog.close)
            embedding = (loaded, self._backlog) if loaded and self._backlog else None
            self._recaller = Recaller(
                self.database, self.machine, self._texts, self._vectors, embedding
            )
            self._parts = stack.pop_all()

    def _open_engine(self, folder: DataFolder, qdrant_url: str | None) -> Engine:
        if qdrant_url is None:
            return EdgeEngine(folder.vector_index)
        from grainmesh_node.vectors import server  # qdrant-client takes seconds to import

        replica = self.database.get(keys.REPLICA_ID) or b""
        return server.connect(qdrant_url, f"grainmesh-{replica[:8].hex()}")

    def _start_embedding(self, embedder: Embedder | None, reindex: bool) -> Backlog | None:
        stored = self.machine.model
        model = choice.wanted_model(embedder, stored, reindex)
        if model != stored:
            self._submit("", commands.SetModel(stored.id if stored else None, model))
        if embedder is None or model is None:
            return None
        backlog = Backlog(self.database, embedder, model, self._submit)
        self.machine.observers.append(backlog.observe)
        backlog.start()
        return backlog

    def _submit(self, namespace: str, operation: commands.Operation) -> object:
        """Logs an operation of the node's own, which is harmless if applied twice."""
        return self.log.append([commands.pack(operation, namespace, self._clock.now_ms())])[0]

    def _trim(self, index: int, _transactions: Sequence[Transaction]) -> None:
        if index % _TRIM_EVERY_ENTRIES == 0:
            touched.trim(self.database, min(self._texts.durable_index, self._vectors.durable_index))

    def call(self, call: calls.Call[R]) -> R:
        ticket = self._enter()
        try:
            result: R = (
                self._write([call])[0] if isinstance(call, calls.Write) else self._read(call)
            )
        finally:
            self._calls_running.remove(ticket)
        if isinstance(result, Error):
            raise result
        return result

    def write_all(self, group: Sequence[calls.Write[Any]]) -> list[Any]:
        """Logs independent writes together. A refused one has its `Error` as its result."""
        ticket = self._enter()
        try:
            return self._write(group)
        finally:
            self._calls_running.remove(ticket)

    def _enter(self) -> object:
        self._calls_running.add(ticket := object())
        if self._closing:
            self._calls_running.remove(ticket)
            raise Unavailable("the store is closed", reason="ERR_CLOSED")
        return ticket

    def _write(self, group: Sequence[calls.Write[Any]]) -> list[Any]:
        now_ms = self._clock.now_ms()
        results: list[Any] = [None] * len(group)
        packed: dict[int, bytes] = {}
        for position, call in enumerate(group):
            request_id = call.request_id or (request_ids.mint() if self.log.may_repeat else None)
            if request_id and request_ids.time_ms(request_id) < now_ms - REQUEST_WINDOW_MS:
                results[position] = request_ids.expired()
            else:
                operation = writes.operation_of(call)
                packed[position] = commands.pack(operation, call.namespace, now_ms, request_id)
        applied = self.log.append(list(packed.values())) if packed else []
        for position, result in zip(packed, applied, strict=True):
            refused = isinstance(result, Error)
            results[position] = result if refused else writes.reply_to(group[position], result)
        return results

    def _read(self, call: Any) -> Any:
        self.log.barrier()
        kind = type(call)
        if listing := _LISTINGS.get(kind):
            with self.database.read(call.namespace, scans=kind is not calls.Get) as snapshot:
                return listing(NamespaceReader(snapshot, call.namespace), call)
        if kind is calls.Recall:
            return self._recaller.recall(call)
        if kind is calls.Flush:
            return self._flush(call)
        if kind is calls.ListNamespaces:
            with self.database.read() as snapshot:
                return listings.list_namespaces(snapshot, call)
        model = self.machine.model
        return calls.Description(*(model.source, model.dimensions) if model else (NO_EMBEDDER, 0))

    def _flush(self, call: calls.Flush) -> calls.Backlog:
        mark = call.mark or latest_state(self.database, call.namespace).seq
        if self._backlog and not self._backlog.wait(call.namespace, mark, call.wait_ms / 1000):
            pending = latest_state(self.database, call.namespace).pending(self.machine.model)
            return calls.Backlog(pending, mark)
        self._vectors.settle(call.namespace, self.machine.model)
        return calls.Backlog(0, mark)

    def close(self) -> None:
        """Lets the calls in progress finish, and refuses new ones."""
        self._closing = True
        with self._close_lock:
            while self._calls_running:
                time.sleep(0.001)
            self._parts.close()
