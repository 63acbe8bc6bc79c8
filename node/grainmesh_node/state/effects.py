"""The effects of one log entry, as its commands build them up."""

from itertools import islice

import msgspec

from grainmesh_api.codec import payload_of
from grainmesh_node.state.cell import Cell
from grainmesh_node.state.transaction import TextChange, Transaction
from grainmesh_node.storage import keys, records
from grainmesh_node.storage.database import Database, Writes
from grainmesh_node.storage.records import Model


class Effects:
    __slots__ = (
        "catalog_version",
        "cell",
        "clock_ms",
        "commanded",
        "database",
        "model",
        "transactions",
        "writes",
    )

    def __init__(
        self,
        database: Database,
        clock_ms: int,
        model: Model | None,
        cell: Cell | None,
        catalog_version: int,
    ) -> None:
        self.database = database
        self.clock_ms = clock_ms
        self.model = model
        self.cell = cell  # None in an embedded store, which serves every slot
        self.catalog_version = catalog_version
        self.writes: dict[bytes, bytes | None] = {}
        self.transactions: list[Transaction] = []
        self.commanded: list[Transaction] = []  # those that are not copies from elsewhere

    def get(self, key: bytes) -> bytes | None:
        return self.writes[key] if key in self.writes else self.database.get(key)

    def begin(self, namespace: str) -> Transaction:
        return Transaction(self.database, self.writes, namespace, self.clock_ms, self.model)

    def keep(self, txn: Transaction) -> None:
        self.writes.update(txn.writes)
        self.model = txn.model
        if txn.state.due_ms != txn.was_due_ms:
            due = txn.state.due_ms.to_bytes(8) if txn.state.due_ms else None
            self.writes[keys.DUE + txn.name.encode()] = due
        self.transactions.append(txn)

    def commit(self, txn: Transaction) -> None:
        """Ends the transaction of a command."""
        txn.finish()
        self.keep(txn)
        self.commanded.append(txn)

    def change_cell(self, **changes: object) -> None:
        assert self.cell
        self.cell = msgspec.structs.replace(self.cell, **changes)

    def stored_keys(self, prefix: bytes, start: bytes, limit: int | None) -> list[bytes]:
        """The first keys with the prefix, not below `start`, that earlier entries wrote."""
        with self.database.latest() as snapshot:
            found = snapshot.items(prefix, max(start, prefix)[len(prefix) :])
            return [prefix + suffix for suffix, _ in islice(found, limit)]

    def copy_in(self, writes: Writes) -> None:
        """Sets namespaces' keys as another store has them, and tells the views what changed."""
        by_namespace: dict[str, Transaction] = {}
        for key, value in writes.items():
            namespace = keys.namespace_of(key)
            txn = by_namespace.get(namespace) or by_namespace.setdefault(
                namespace, self.begin(namespace)
            )
            kind, rest = key[len(txn.prefix) :][:1], key[len(txn.prefix) + 1 :]
            if kind == keys.RECORD:
                txn.texts.append(_text_change(int.from_bytes(rest), value, txn.get(key) is None))
            if kind == keys.VECTORS or (kind == keys.RECORD and txn.vectors(int.from_bytes(rest))):
                txn.vector_seqs.append(int.from_bytes(rest))
            txn.erased |= value is None and kind in (keys.RECORD, keys.ACTOR_NAME)
            txn.writes[key] = value
        for txn in by_namespace.values():
            txn.state = txn.load_state()
            self.keep(txn)


def _text_change(seq: int, value: bytes | None, new: bool) -> TextChange:
    if value is None:
        return TextChange(seq)
    record = records.decode_record(value)
    current = record.superseded_by is None
    return TextChange(seq, record.blob[2], payload_of(record.blob), current, new, len(record.blob))
