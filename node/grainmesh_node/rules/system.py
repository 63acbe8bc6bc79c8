"""The system namespace, in which only the cluster itself writes."""

from grainmesh_api.errors import Denied
from grainmesh_api.governance import SYSTEM_NAMESPACE
from grainmesh_node.rules import versions
from grainmesh_node.state import commands
from grainmesh_node.state.cell import Cell
from grainmesh_node.state.effects import Effects
from grainmesh_node.storage import keys
from grainmesh_node.storage.records import Seal, Vectors


def read_only() -> Denied:
    return Denied(f"the namespace {SYSTEM_NAMESPACE!r} is read-only", reason="ERR_READ_ONLY")


def attest(effects: Effects, cell: Cell, operation: commands.Attest) -> bytes:
    """Returns the address of the event's one grain."""
    if refusal := cell.refusal(SYSTEM_NAMESPACE):
        raise refusal
    effects.clock_ms = max(effects.clock_ms, operation.time_ms)
    txn = effects.begin(SYSTEM_NAMESPACE)
    key = txn.prefix + keys.LASTING_ID + operation.id
    address = txn.get(key)
    if address is None:
        address = txn.writes[key] = versions.record(txn, "consensus", operation.fields, Seal.TALLY)
        if txn.model:  # an election should not cost a call to the embedder
            txn.follow_model()
            txn.put_vectors(txn.seq_of(address), Vectors(txn.model.id, [], given=False))
        effects.commit(txn)
    return address
