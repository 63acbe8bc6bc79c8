"""Applies log entries to RocksDB, and hands what changed to the views once it is durable."""

import os
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from grainmesh_api import request_ids
from grainmesh_api.errors import Error
from grainmesh_node.state import commands, operations, outcomes
from grainmesh_node.state.commands import Command
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys, records, touched
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.records import Model, encode
from grainmesh_node.storage.touched import Touched

Observer = Callable[[int, Sequence[Transaction]], None]
"""Told of each entry's index and transactions, just before readers can see them."""


class Machine:
    def __init__(self, database: Database) -> None:
        self._database = database
        if database.get(keys.REPLICA_ID) is None:
            database.write({keys.REPLICA_ID: os.urandom(16)})
            database.sync()
        self.applied = touched.number_at(database, keys.APPLIED)
        self.clock_ms = touched.number_at(database, keys.CLOCK)
        stored_model = database.get(keys.MODEL)
        self._model = records.decode_model(stored_model) if stored_model else None
        self.model: Model | None = self._model  # as published
        self.observers: list[Observer] = []
        self._transactions: list[Transaction] = []

    def apply(self, index: int, entry: Sequence[bytes], /) -> list[Any]:
        """A command's result is its value or, if it was refused, its `Error`."""
        self._database.check()
        writes: dict[bytes, bytes | None] = {}
        results = [self._run(commands.decode_command(command), writes) for command in entry]
        transactions = self._transactions
        if self._model is not self.model:
            writes[keys.MODEL] = encode(self._model) if self._model else None
        writes[keys.CLOCK] = self.clock_ms.to_bytes(8)
        writes[keys.APPLIED] = index.to_bytes(8)
        writes[touched.key_of(index)] = touched.note(
            self.clock_ms,
            [Touched(t.name, [text[0] for text in t.texts], t.vector_seqs) for t in transactions],
        )
        self._database.write(writes, hide={txn.name for txn in transactions})
        self.applied = index
        return results

    def _run(self, command: Command, writes: dict[bytes, bytes | None]) -> Any:
        self.clock_ms = max(self.clock_ms, command.time_ms)
        operation = commands.decode_operation(command.operation)
        if isinstance(operation, commands.SetModel):
            if operation.replaces == (self._model.id if self._model else None):
                self._model = operation.model
            return None

        txn = self._begin(command, writes)
        request_id = command.request_id
        checksum = zlib.crc32(command.operation) if request_id else 0
        if request_id and (outcome := outcomes.recall(txn, request_id)):
            return outcomes.replay(txn, outcome, checksum)
        if request_id and outcomes.has_expired(txn, request_id):
            return request_ids.expired()
        try:
            result = operations.run(txn, operation)
        except Error as error:
            result, txn = error.with_traceback(None), self._begin(command, writes)
        if request_id:
            outcomes.remember(txn, request_id, checksum, result)
        txn.finish(command.actor)
        writes.update(txn.writes)
        self._model = txn.model
        self._transactions.append(txn)
        return result

    def _begin(self, command: Command, writes: dict[bytes, bytes | None]) -> Transaction:
        return Transaction(self._database, writes, command.namespace, self.clock_ms, self._model)

    def sync(self) -> None:
        self._database.sync()

    def publish(self) -> None:
        transactions, self._transactions = self._transactions, []
        self.model = self._model
        for observer in self.observers:
            observer(self.applied, transactions)
        self._database.publish()

    def fail(self, cause: BaseException) -> None:
        self._database.fail(cause)
