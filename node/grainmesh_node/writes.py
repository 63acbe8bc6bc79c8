"""The operation that each write call logs, and the reply that its result makes."""

from typing import Any

from grainmesh_api import calls
from grainmesh_node.state import commands


def operation_of(call: calls.Write[Any]) -> commands.Operation:
    if isinstance(call, calls.Add):
        return commands.Add(call.drafts)
    if isinstance(call, calls.Supersede):
        return commands.Supersede(call.address, call.changes, call.vector)
    if isinstance(call, calls.Forget):
        return commands.Forget(call.address)
    assert isinstance(call, calls.Import)
    return commands.Import(call.transfers)


def reply_to(call: calls.Write[Any], result: Any) -> Any:
    if isinstance(call, calls.Add):
        return [address.hex() for address in result]
    if isinstance(call, calls.Supersede):
        return result[0].hex()
    return calls.Imported(*result) if isinstance(call, calls.Import) else None


def vector_sizes(call: calls.Write[Any]) -> set[int]:
    """The dimensions of the vectors that come with a call."""
    vectors: list[bytes | None] = []
    if isinstance(call, calls.Add):
        vectors = [draft.vector for draft in call.drafts]
    elif isinstance(call, calls.Supersede):
        vectors = [call.vector]
    elif isinstance(call, calls.Import):
        vectors = [transfer.draft.vector for transfer in call.transfers if transfer.draft]
    return {len(vector) // 4 for vector in vectors if vector}
