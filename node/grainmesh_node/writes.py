"""Turns the calls that change something into commands, logs them, and makes their replies."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec

from grainmesh_api import calls, governance, mirror, primitive_calls, request_ids
from grainmesh_api.errors import Denied, Error, InvalidArgument
from grainmesh_api.limits import REQUEST_WINDOW_MS
from grainmesh_api.telemetry import metrics, traces
from grainmesh_consensus.log import Log
from grainmesh_node.access import grants, keyring
from grainmesh_node.role import Role
from grainmesh_node.state import commands
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage.records import NO_EMBEDDER, Model, encode
from grainmesh_node.storage.room import Room

# A nearly full disk still takes what erases, or clears the way for that.
_ERASING = (
    calls.Forget,
    governance.ForgetSubject,
    governance.DropNamespace,
    governance.WithdrawConsent,
    governance.SetExpiry,
    governance.LiftHold,
)


class Writes:
    def __init__(self, room: Room, machine: Machine, log: Log, role: Role) -> None:
        self._room = room
        self._machine = machine
        self._log = log
        self._role = role

    @traces.spanned("log append")
    @metrics.APPEND_DURATION.timed
    def answer(self, group: Sequence[calls.Write[Any]]) -> list[Any]:
        """Logs independent writes together. A refused one has its `Error` as its result."""
        now_ms, is_traced = self._role.now_ms(), traces.sampled.get()
        results: list[Any] = [None] * len(group)
        packed: dict[int, bytes] = {}
        size_bytes = 0
        for position, call in enumerate(group):
            trace = traces.headers_at(position) if is_traced else ""
            command = self._command_of(call, now_ms, trace, size_bytes)
            if isinstance(command, Error):
                results[position] = command
            else:
                packed[position] = command
                size_bytes += len(command)
        self._room.promise(size_bytes)
        try:
            applied = self._log.append(list(packed.values())) if packed else []
        finally:
            self._room.promise(-size_bytes)
        for position, result in zip(packed, applied, strict=True):
            refused = isinstance(result, Error)
            results[position] = result if refused else _reply_to(group[position], result)
        return results

    def _command_of(
        self, call: calls.Write[Any], now_ms: int, trace: str, earlier_bytes: int
    ) -> bytes | Error:
        """Or why the call is not logged. Its group's earlier commands need room too."""
        request_id = call.request_id or (request_ids.mint(now_ms) if self._log.may_repeat else None)
        if request_id and request_ids.time_ms(request_id) < now_ms - REQUEST_WINDOW_MS:
            return request_ids.expired()
        actor, grant = call.actor, None
        if caller := keyring.current.get():
            try:
                actor, grant = caller.principal, grants.grant_of(caller, call)
            except Denied as denied:
                return denied
            request_id = request_id and grants.own_request_id(caller, request_id)
        if refusal := self._claim_dimensions(call):
            return refusal
        operation = operation_of(call)
        command = commands.pack(operation, call.namespace, now_ms, request_id, actor, grant, trace)
        try:
            if isinstance(call, _ERASING):
                self._room.check_floor()
            else:
                self._room.check_growth(earlier_bytes + len(command))
        except Error as error:
            return error
        return command

    def _claim_dimensions(self, call: calls.Write[Any]) -> Error | None:
        """The first vector that a caller gives sets the size for the whole cluster, in cell 0."""
        cell = self._machine.cell
        if self._machine.model or not (cell and cell.number):
            return None
        sizes = _vector_sizes(call)
        if len(sizes) > 1:
            cause = f"must all be of one size, not of {min(sizes)} and {max(sizes)} numbers"
            return InvalidArgument(cause, reason="ERR_DIMENSIONS", field="vector")
        if sizes:
            self.set_model(None, Model(os.urandom(8), NO_EMBEDDER, "", sizes.pop()))
        return None

    def set_model(self, stored: Model | None, wanted: Model | None) -> None:
        replaces = stored.id if stored else None
        if wanted is None or wanted.id != replaces:
            wanted = self._role.agree_on_model(commands.SetModel(replaces, wanted))
        self.propose(commands.SetModel(replaces, wanted))

    @traces.spanned("log append")
    def propose(self, operation: commands.Operation, namespace: str = "") -> Any:
        """Logs an operation that needs no time and is harmless if applied twice."""
        if _grows(operation):
            self._room.check_growth()
        command = commands.pack(operation, namespace, 0, trace=traces.headers_at(0))
        result = self._log.append([command])[0]
        if isinstance(result, Error):
            raise result
        return result


def _grows(operation: commands.Operation) -> bool:
    """Of the store's own operations, those that wait for room."""
    if isinstance(operation, commands.Load):
        return not operation.page.fenced  # past the fence, nobody could read the slots meanwhile
    return isinstance(operation, commands.PutVectors | commands.Admit | commands.Fill)


def operation_of(call: calls.Write[Any]) -> commands.Operation:
    if isinstance(call, calls.Add):
        return commands.Add(call.drafts)
    if isinstance(call, calls.Supersede):
        return commands.Supersede(call.address, call.changes, call.vector)
    if isinstance(call, calls.Forget):
        return commands.Forget(call.address, call.justification)
    if isinstance(call, calls.Import):
        return commands.Import(call.transfers)
    return commands.Perform(type(call).__name__, msgspec.Raw(encode(call)))


def _reply_to(call: calls.Write[Any], result: Any) -> Any:
    if isinstance(call, calls.Add):
        return [address.hex() for address in result]
    if isinstance(call, calls.Supersede):
        return result[0].hex()
    if isinstance(call, calls.Import):
        return calls.Imported(*result)
    if type(result) is dict:  # as it was remembered for a retry
        return msgspec.convert(result, mirror.METHODS[type(call).__name__].result)
    return result


def _vector_sizes(call: calls.Write[Any]) -> set[int]:
    """The dimensions of the vectors that come with a call."""
    if isinstance(call, primitive_calls.PutStates):
        return {len(state.vector) for state in call.states if state.vector}
    vectors: list[bytes | None] = []
    if isinstance(call, calls.Add):
        vectors = [draft.vector for draft in call.drafts]
    elif isinstance(call, calls.Supersede):
        vectors = [call.vector]
    elif isinstance(call, calls.Import):
        vectors = [transfer.draft.vector for transfer in call.transfers if transfer.draft]
    return {len(vector) // 4 for vector in vectors if vector}
