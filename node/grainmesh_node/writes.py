"""The operation that each write call logs, and the reply that its result makes."""

from typing import Any

import msgspec

from grainmesh_api import calls, governance, mirror, primitive_calls
from grainmesh_node.state import commands
from grainmesh_node.storage.records import encode
from grainmesh_node.storage.room import Room

_ERASING = (
    calls.Forget,
    governance.ForgetSubject,
    governance.DropNamespace,
    governance.WithdrawConsent,
    governance.SetExpiry,
    governance.LiftHold,
)


def check_room(room: Room, call: calls.Write[Any], size_bytes: int) -> None:
    """A nearly full disk still takes what erases, or clears the way for that."""
    room.check_floor() if isinstance(call, _ERASING) else room.check_growth(size_bytes)


def grows(operation: commands.Operation) -> bool:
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


def reply_to(call: calls.Write[Any], result: Any) -> Any:
    if isinstance(call, calls.Add):
        return [address.hex() for address in result]
    if isinstance(call, calls.Supersede):
        return result[0].hex()
    if isinstance(call, calls.Import):
        return calls.Imported(*result)
    if type(result) is dict:  # as it was remembered for a retry
        return msgspec.convert(result, mirror.METHODS[type(call).__name__].result)
    return result


def vector_sizes(call: calls.Write[Any]) -> set[int]:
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
