"""A storage node: opens its parts, and hands each call to `Writes` or `Reads`."""

import ctypes
import os
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, cast

from grainmesh_api import access, calls
from grainmesh_api.errors import Error, Unavailable
from grainmesh_api.limits import DEFAULT_PURGE_AFTER_S, check_seconds
from grainmesh_api.telemetry import instruments, redaction
from grainmesh_api.v1.cluster_pb2 import VerifyResponse
from grainmesh_node.access import registry
from grainmesh_node.access.own_catalog import OwnCatalog
from grainmesh_node.embedding import choice
from grainmesh_node.embedding.backlog import Backlog
from grainmesh_node.embedding.embedder import Embedder
from grainmesh_node.purge import polls
from grainmesh_node.purge.purger import Purger
from grainmesh_node.reads import Reads
from grainmesh_node.role import Alone, Role
from grainmesh_node.state import commands
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage import keys, upgrades
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.folder import DataFolder, sync_folder
from grainmesh_node.telemetry.gauges import NodeGauges
from grainmesh_node.ticker import Ticker
from grainmesh_node.uses import Uses
from grainmesh_node.verification import Verifier
from grainmesh_node.views import Views
from grainmesh_node.writes import Writes


class Node:
    """Thread-safe. With `reindex`, both indexes are built again and the model may change."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        embedder: str | None = None,
        qdrant_url: str | None = None,
        reindex: bool = False,
        purge_after_s: float = DEFAULT_PURGE_AFTER_S,
        role: Role | None = None,
    ) -> None:
        check_seconds(purge_after_s, "purge_after")
        redaction.guard_loggers()
        self._role = role = role or Alone()
        self._calls_running: set[object] = set()
        self._closing = False
        self._close_lock = threading.Lock()
        self._inherited = False
        with ExitStack() as stack:
            self.folder = folder = DataFolder(path)
            stack.callback(folder.close)
            self.database = database = Database(folder.rocksdb, role.now_ms)
            stack.callback(database.close)
            sync_folder(folder.path)
            sync_folder(folder.path.parent)
            upgrades.index_primitives(database)
            self.machine = machine = Machine(database)
            collection = role.collection(database.get(keys.REPLICA_ID) or b"")
            qdrant = (qdrant_url, collection) if qdrant_url else None
            self.views = Views(folder, database, machine, qdrant, reindex)
            stack.callback(self.views.close)
            self._verifier = Verifier(database, machine, self.views.texts, self.views.vectors)
            stack.callback(self._verifier.close)
            machine.observers.append(self._verifier.observe)
            self.purger = Purger(folder, database, self.views, self._verifier, purge_after_s)
            machine.observers.append(self.purger.ledger.observe)
            self.catalog = OwnCatalog(machine, self.propose)
            machine.observers.append(self.catalog.observe)
            self.log = role.open_log(machine)
            stack.callback(self.log.close)
            self._writes = Writes(database.room, machine, self.log, role)

            # Only the log can tell a new replica which model its cell has.
            loaded = choice.load_embedder(embedder, machine.model)
            if loaded:
                stack.callback(loaded.close)
            self._backlog = self._start_embedding(loaded, reindex)
            if self._backlog:
                stack.callback(self._backlog.close)
            embedding = (loaded, self._backlog) if loaded and self._backlog else None
            self.uses = Uses(self.log, database.room, role.now_ms)
            stack.callback(self.uses.close)
            self._reads = Reads(database, machine, self.log, self.views, embedding, self.uses)
            ticker = Ticker(database, machine, self.log, role)
            stack.callback(ticker.close)
            ticker.start()
            stack.callback(self.purger.close)
            if machine.cell is None:  # a replica starts it, with its cell's part of the work
                self.purger.start()
                stack.callback(self.purger.finish_overdue)
            stack.callback(instruments.watch(NodeGauges(self).readings))
            self._parts = stack.pop_all()
        _open_nodes.add(self)

    def _start_embedding(self, embedder: Embedder | None, reindex: bool) -> Backlog | None:
        stored = self.machine.model
        wanted = choice.wanted_model(embedder, stored, reindex)
        if wanted != stored:
            self._role.persist(lambda: self._writes.set_model(stored, wanted))
        # Another replica may have set a model first.
        model = choice.wanted_model(embedder, self.machine.model, reindex=False)
        if embedder is None or model is None:
            return None

        def is_ours(namespace: str) -> bool:
            cell, current = self.machine.cell, self.machine.model
            served = not (cell and cell.refusal(namespace))
            return (
                served and bool(current and current.id == model.id) and self._role.embeds(namespace)
            )

        backlog = Backlog(self.database, embedder, model, self.propose, is_ours)
        self.machine.observers.append(backlog.observe)
        backlog.start()
        return backlog

    @property
    def can_embed(self) -> bool:
        return self._backlog is not None

    def reconsider_embedding(self) -> None:
        if self._backlog:
            self._backlog.reconsider()

    def propose(self, operation: commands.Operation, namespace: str = "") -> Any:
        return self._writes.propose(operation, namespace)

    def call[R](self, call: calls.Call[R]) -> R:
        ticket = self._enter()
        try:
            if type(call) is calls.Purge:
                return cast(R, polls.of_store(self.purger, call.token))
            if isinstance(call, access.AccessCall):
                return cast(R, registry.answer(self.catalog, call))
            result: R = (
                self._writes.answer([call])[0]
                if isinstance(call, calls.Write)
                else self._reads.answer(call)
            )
        finally:
            self._calls_running.remove(ticket)
        if isinstance(result, Error):
            raise result
        return result

    def write_all(self, group: Sequence[calls.Write[Any]]) -> list[Any]:
        with self.in_use():
            return self._writes.answer(group)

    def verify(self, mark: bytes = b"") -> VerifyResponse:
        with self.in_use():
            self.log.barrier()
            return self._verifier.verify(mark, self._check_open)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps the node open for the length of the block."""
        ticket = self._enter()
        try:
            yield
        finally:
            self._calls_running.remove(ticket)

    def _enter(self) -> object:
        self._calls_running.add(ticket := object())
        if self._closing:
            self._calls_running.remove(ticket)
            self._check_open()
        return ticket

    def _check_open(self) -> None:
        if self._inherited:
            raise Unavailable(
                "this store was opened before a fork, and only that process can use it. To share "
                "it, run `grainmesh serve` and call grainmesh.connect in each process",
                reason="ERR_FORKED",
            )
        if self._closing:
            raise Unavailable("the store is closed", reason="ERR_CLOSED")

    def close(self) -> None:
        """Lets the calls in progress finish, and refuses new ones."""
        if self._inherited:
            return
        self._closing = True
        _open_nodes.discard(self)
        with self._close_lock:
            while self._calls_running:
                self._reads.release_watchers()
                time.sleep(0.001)
            self._parts.close()

    def _disown(self) -> None:
        """A child of a fork has the parent's files but not its threads. Writing there would lose
        data, and so would the native destructors, which the extra reference keeps from running.
        """
        self._inherited = self._closing = True
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))


_open_nodes: weakref.WeakSet[Node] = weakref.WeakSet()


def _disown_all() -> None:
    for node in _open_nodes:
        node._disown()


os.register_at_fork(after_in_child=_disown_all)
