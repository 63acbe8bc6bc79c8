"""The two search indexes of a node, which follow its state machine."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from grainmesh_node.state.machine import Machine
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import touched
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.folder import DataFolder
from grainmesh_node.telemetry.applying import traced
from grainmesh_node.text.index import TextIndex
from grainmesh_node.vectors.edge import EdgeEngine
from grainmesh_node.vectors.engine import Engine
from grainmesh_node.vectors.index import VectorIndex

_TRIM_EVERY_ENTRIES = 20_000


class Views:
    """`qdrant` is a server's URL and the collection to use there."""

    def __init__(
        self,
        folder: DataFolder,
        database: Database,
        machine: Machine,
        qdrant: tuple[str, str] | None,
        rebuild: bool,
    ) -> None:
        self._database = database
        self._unused_vectors = folder.vector_index if qdrant else None
        with ExitStack() as stack:
            if rebuild:
                shutil.rmtree(folder.text_index, ignore_errors=True)
            self.texts = TextIndex(database, folder.text_index)
            stack.callback(self.texts.close)
            engine = _open_engine(folder, qdrant)
            if rebuild and machine.model:
                engine.reset(machine.model.dimensions)
            self.vectors = VectorIndex(database, engine)
            stack.callback(self.vectors.close)
            self.close = stack.pop_all().close
        machine.observers += [
            traced("text index", self.texts.observe, lambda txn: txn.texts, self.texts.deferred),
            traced(
                "vector index",
                self.vectors.observe,
                lambda txn: txn.vector_seqs,
                self.vectors.deferred,
            ),
            self._trim,
        ]

    def scrub(self, go_on: Callable[[], object]) -> None:
        """Leaves nothing in the indexes' files that RocksDB had lost before the call."""
        self.texts.scrub(go_on)
        self.vectors.scrub()
        if self._unused_vectors and self._unused_vectors.exists():  # from before the server
            shutil.rmtree(self._unused_vectors)

    def _trim(self, index: int, _transactions: Sequence[Transaction]) -> None:
        if index % _TRIM_EVERY_ENTRIES == 0:
            touched.trim(self._database, min(self.texts.durable_index, self.vectors.durable_index))


def _open_engine(folder: DataFolder, qdrant: tuple[str, str] | None) -> Engine:
    if qdrant is None:
        return EdgeEngine(folder.vector_index)
    from grainmesh_node.vectors import server  # qdrant-client takes seconds to import

    return server.connect(*qdrant)
