"""How far a node's indexes and vectors are behind, and how full its disk is."""

import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from grainmesh_api.telemetry import metrics
from grainmesh_api.telemetry.instruments import Reading
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage.folder import ROCKSDB, TEXT_INDEX, VECTOR_INDEX, size_bytes
from grainmesh_node.storage.namespace import namespaces

if TYPE_CHECKING:
    from grainmesh_node.node import Node


class NodeGauges:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._lock = threading.Lock()
        self._pending: dict[str, int] = {}
        self._written: set[str] | None = None  # while the namespaces are being read
        self._counted_under: object = None

    def readings(self) -> Iterator[Reading]:
        node = self._node
        with node.in_use():
            cell = str(node.machine.cell.number if node.machine.cell else 0)
            yield metrics.INDEX_LAG, (cell, "text"), node.views.texts.lag
            yield metrics.INDEX_LAG, (cell, "vector"), node.views.vectors.lag
            yield metrics.DISK_RESERVE, (cell,), node.database.room.reading.reserve_bytes
            if node.machine.cell is None:  # a replica reports these while it is not open too
                yield from disk_readings(node.folder.path, cell, etcd=False)
            yield metrics.EMBEDDING_LAG, (cell,), self._embedding_lag() if node.can_embed else 0

    def _embedding_lag(self) -> int:
        """Every namespace is read once, and from then on the writes keep the count."""
        machine = self._node.machine
        with self._lock:
            under = machine.model, machine.cell and machine.cell.handovers
            if under != self._counted_under:
                if self._observe not in machine.observers:
                    machine.observers.append(self._observe)
                self._count_anew()
                self._counted_under = under
            return sum(self._pending.copy().values())

    def _count_anew(self) -> None:
        machine = self._node.machine
        self._written = set()
        self._pending = {}
        with self._node.database.read() as snapshot:
            for reader in namespaces(snapshot):
                pending = reader.load_state().pending(machine.model)
                gone = machine.cell and machine.cell.refusal(reader.name)
                if pending and not gone and reader.name not in self._written:
                    self._pending.setdefault(reader.name, pending)
        self._written = None

    def _observe(self, _index: int, transactions: Sequence[Transaction]) -> None:
        written = self._written
        for txn in transactions:
            if written is not None:
                written.add(txn.name)
            if pending := txn.state.pending(self._node.machine.model):
                self._pending[txn.name] = pending
            else:
                self._pending.pop(txn.name, None)


def disk_readings(folder: Path, cell: str, *, etcd: bool) -> Iterator[Reading]:
    """Without etcd, the log is RocksDB's write-ahead log."""
    sizes = {
        "rocksdb": size_bytes(folder / ROCKSDB),
        "text": size_bytes(folder / TEXT_INDEX),
        "vector": size_bytes(folder / VECTOR_INDEX),
        "log": size_bytes(folder / "etcd"),
    }
    if not etcd:
        for path in (folder / ROCKSDB).glob("*.log"):
            with suppress(FileNotFoundError):
                sizes["log"] += path.stat().st_size
        sizes["rocksdb"] = max(sizes["rocksdb"] - sizes["log"], 0)
        yield metrics.LOG_SIZE, (cell,), sizes["log"]
    for part, size in sizes.items():
        yield metrics.DISK_USED, (cell, part), size
    with suppress(FileNotFoundError):
        usage = shutil.disk_usage(folder)
        yield metrics.DISK_FREE, (cell,), usage.free
        yield metrics.DISK_CAPACITY, (cell,), usage.total
