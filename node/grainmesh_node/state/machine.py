"""Applies log entries to RocksDB, and hands what changed to the views once it is durable."""

import logging
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import msgspec

from grainmesh_api import request_ids
from grainmesh_api.errors import Error, token_revoked
from grainmesh_api.status import OF_ONE_COPY
from grainmesh_api.v1.cluster_pb2 import Catalog
from grainmesh_consensus.log import Refused
from grainmesh_node.state import (
    cell_keys,
    cell_operations,
    commands,
    moves,
    operations,
    outcomes,
    timers,
)
from grainmesh_node.state.commands import Command
from grainmesh_node.state.effects import Effects
from grainmesh_node.state.grant import Grant
from grainmesh_node.state.transaction import Observer, Transaction
from grainmesh_node.storage import keys, touched
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.records import encode
from grainmesh_node.storage.touched import Touched
from grainmesh_node.telemetry.applying import Applying

logger = logging.getLogger(__name__)


_NO_NOTES: Mapping[bytes, bytes | None] = MappingProxyType({})


class Machine:
    def __init__(self, database: Database) -> None:
        self._database = database
        if database.get(keys.REPLICA_ID) is None:
            database.write({keys.REPLICA_ID: os.urandom(16)})
            database.sync()
        self.applied = touched.number_at(database, keys.APPLIED)
        self.clock_ms = touched.number_at(database, keys.CLOCK)
        self.model, self.cell = cell_keys.model(database.get), cell_keys.cell(database.get)
        self.catalog_version = cell_keys.catalog_version(database.get)
        self.observers: list[Observer] = []
        self._unpublished = self._effects()
        self._applying = Applying(self.applied, [])

    def _effects(self) -> Effects:
        return Effects(self._database, self.clock_ms, self.model, self.cell, self.catalog_version)

    def catalog(self) -> Catalog | None:
        return cell_keys.catalog(self._database.get)

    def notes(self) -> dict[bytes, bytes]:
        with self._database.latest() as snapshot:
            return dict(snapshot.items(keys.LOG_NOTES))

    def apply(
        self,
        index: int,
        entry: Sequence[bytes],
        notes: Mapping[bytes, bytes | None] = _NO_NOTES,
        /,
    ) -> list[Any]:
        """A command's result is its value or, if it was refused, its `Error`.

        The log then calls `publish`, and before that `sync` unless it is durable by itself.
        """
        self._database.check()
        effects = self._effects()
        self._applying = applying = Applying(index, list(map(commands.decode_command, entry)))
        results = [_run(effects, command) for command in applying.commands(effects.transactions)]
        moves.feed(effects, index)
        writes, transactions = effects.writes, effects.transactions
        if effects.model is not self.model:
            writes[keys.MODEL] = encode(effects.model) if effects.model else None
        if effects.cell is not self.cell:
            writes[keys.CELL] = encode(effects.cell)
        writes[keys.CLOCK] = effects.clock_ms.to_bytes(8)
        for key, value in notes.items():
            writes[keys.LOG_NOTES + key] = value
        if index != self.applied:
            writes[keys.APPLIED] = index.to_bytes(8)
            touches = []
            for txn in transactions:
                touches.append(Touched(txn.name, [text.seq for text in txn.texts], txn.vector_seqs))
                if txn.erased:
                    writes[keys.LAST_ERASURE] = index.to_bytes(8)
            writes[touched.key_of(index)] = touched.note(effects.clock_ms, touches)
        with self._database.applying:
            self._database.write(writes, hide={txn.name for txn in transactions})
        self.applied, self.clock_ms, self._unpublished = index, effects.clock_ms, effects
        return results

    def sync(self) -> None:
        self._database.sync()

    def publish(self) -> None:
        effects = self._unpublished
        self.model, self.cell = effects.model, effects.cell
        self.catalog_version = effects.catalog_version
        with self._applying:
            for observer in self.observers:
                observer(self.applied, effects.transactions)
        self._database.publish()
        self._unpublished = self._effects()

    def fail(self, cause: BaseException) -> None:
        self._database.fail(cause)


def _run(effects: Effects, command: Command) -> Any:
    effects.clock_ms = max(effects.clock_ms, command.time_ms)
    operation = commands.decode_operation(command.operation)
    if not command.namespace:
        return _refusal_as_value(effects, cell_operations.run, effects, operation)
    if effects.cell and (refusal := effects.cell.refusal(command.namespace)):
        return refusal  # not remembered: the namespace's outcomes are wherever it is
    grant = command.grant
    if grant and grant.catalog_version != effects.catalog_version and _is_revoked(effects, grant):
        return token_revoked()

    txn = effects.begin(command.namespace)
    if 0 < txn.state.due_ms <= txn.time_ms:
        _fire_timers(effects, txn)
        txn = effects.begin(command.namespace)
    request_id = command.request_id
    checksum = zlib.crc32(command.operation) if request_id else 0
    if request_id and (outcome := outcomes.recall(txn, request_id)):
        return outcomes.replay(txn, request_id, outcome, checksum)
    if request_id and outcomes.has_expired(txn, request_id):
        return request_ids.expired()
    txn.actor, txn.grant = command.actor, grant
    result = _refusal_as_value(effects, operations.run, txn, operation)
    if isinstance(result, Error):
        txn = effects.begin(command.namespace)
    if request_id:
        outcomes.remember(txn, request_id, checksum, result)
    _commit(effects, txn)
    if 0 < txn.state.due_ms <= txn.time_ms:
        _fire_timers(effects, effects.begin(command.namespace))
    return result


def _is_revoked(effects: Effects, grant: Grant) -> bool:
    """The replica that let the write in was behind, or the write was slow to reach the log."""
    catalog = cell_keys.catalog(effects.get)
    return catalog is not None and grant.token in catalog.access.revoked


def _fire_timers(effects: Effects, txn: Transaction) -> None:
    """In a transaction of their own, so that the journal lays them at no caller's door."""
    for timer in timers.due(txn):
        _refusal_as_value(effects, operations.fire, txn, timer)
    _commit(effects, txn)


def _commit(effects: Effects, txn: Transaction) -> None:
    if txn.erased and txn.state.has_failures:
        outcomes.forget_words(txn)
    effects.commit(txn)


def _refusal_as_value(effects: Effects, run: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return run(*arguments)
    except Error as error:
        # Other replicas would not meet these, so going on would make this one differ from them.
        own_fault = error.reason in OF_ONE_COPY or isinstance(error, Refused)
        if own_fault and effects.cell:
            raise
        return error.with_traceback(None)
    except msgspec.DecodeError:
        raise  # a damaged value, which is this replica's alone
    except TypeError, ValueError, LookupError, AttributeError, ArithmeticError:
        # Every replica meets the same fault in a rule, and would again at each restart.
        logger.exception("a command could not be applied, and was refused")
        return Error("the write failed unexpectedly and changed nothing; the log has the details")
