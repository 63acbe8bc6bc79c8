"""Brings namespaces in from another store: Admit closes them, and Fill copies and opens them."""

from grainmesh_api.errors import Conflict, Unavailable
from grainmesh_api.governance import SYSTEM_NAMESPACE
from grainmesh_api.slots import slot_of
from grainmesh_node.rules import system
from grainmesh_node.state import commands
from grainmesh_node.state.cell import Cell
from grainmesh_node.state.effects import Effects
from grainmesh_node.state.moves import take_model
from grainmesh_node.storage import journal, keys


def admit(effects: Effects, cell: Cell, step: commands.Admit) -> list[str]:
    """Returns those of the namespaces that are not here yet."""
    if SYSTEM_NAMESPACE in step.heads:
        raise system.read_only()
    absent: list[str] = []
    for namespace, (seq, head) in step.heads.items():
        slot = slot_of(namespace)
        if not cell.owned[slot]:
            raise cell.not_owned(slot)
        if cell.leaving and slot in cell.leaving.slots:
            raise Unavailable(f"slot {slot} is moving; try again later", reason="ERR_ADOPTING")
        txn = effects.begin(namespace)
        if not txn.state.seq:
            absent.append(namespace)
        elif not (txn.get(journal.key_of(txn, seq)) or b"").startswith(head):
            raise Conflict(f"the cluster already has a different namespace {namespace!r}")
    if step.only_check:
        return absent
    take_model(effects, step.model)
    for namespace in absent:
        if cell.adopting.get(namespace) != step.heads[namespace][1]:
            _clear(effects, namespace)  # of an interrupted copy of another state
    effects.change_cell(adopting=cell.adopting | {name: step.heads[name][1] for name in absent})
    return absent


def fill(effects: Effects, cell: Cell, step: commands.Fill) -> None:
    """A namespace opens with its state key, which therefore comes last."""
    closed = {name for name, head in step.heads.items() if cell.adopting.get(name) == head}
    effects.copy_in({k: v for k, v in step.writes.items() if keys.namespace_of(k) in closed})
    opened = {name for name in closed if keys.prefix_of(name) + keys.STATE in step.writes}
    if opened:
        effects.clock_ms = max(effects.clock_ms, step.clock_ms)
        still = {name: head for name, head in cell.adopting.items() if name not in opened}
        effects.change_cell(adopting=still, handovers=cell.handovers + 1)


def abandon(effects: Effects, cell: Cell, step: commands.Abandon) -> dict[str, bytes]:
    dropped = {name for name, head in (step.heads or {}).items() if cell.adopting.get(name) == head}
    for namespace in sorted(dropped):
        _clear(effects, namespace)
    if dropped:
        effects.change_cell(adopting={n: h for n, h in cell.adopting.items() if n not in dropped})
    return cell.adopting


def _clear(effects: Effects, namespace: str) -> None:
    prefix = keys.prefix_of(namespace)
    unwritten = [key for key in effects.writes if key.startswith(prefix)]
    effects.copy_in(dict.fromkeys([*effects.stored_keys(prefix, b"", None), *unwritten]))
