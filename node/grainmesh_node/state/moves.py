"""The steps of a slot move, at its source and at its target. Each may be logged many times.

    source: Leave ... Fence ............. Sweep
    target:   Arrive, Load ... Activate
    cell 0:                         the catalog flips

While slots leave, the source notes in a feed each key that a write changes in them. The target
copies the slots page by page, and then the feed's keys with the values that they have by then.
"""

from collections.abc import Iterable

import msgspec

from grainmesh_api.errors import Conflict
from grainmesh_api.slots import slot_of
from grainmesh_node.state import commands
from grainmesh_node.state.cell import Arriving, Cell, Leaving
from grainmesh_node.state.effects import Effects
from grainmesh_node.storage import keys
from grainmesh_node.storage.records import Model, encode

_KEYS_A_FEED_ENTRY = 256
_KEYS_A_SWEEP = 4000


def feed(effects: Effects, index: int) -> None:
    """Notes which keys of leaving slots the entry wrote."""
    leaving = effects.cell.leaving if effects.cell else None
    if leaving is None:
        return
    moving = set(leaving.slots)
    changed = [k for txn in effects.commanded if slot_of(txn.name) in moving for k in txn.writes]
    for number, start in enumerate(range(0, len(changed), _KEYS_A_FEED_ENTRY)):
        key = keys.FEED + index.to_bytes(8) + number.to_bytes(4)
        effects.writes[key] = encode(changed[start : start + _KEYS_A_FEED_ENTRY])


def leave(effects: Effects, cell: Cell, step: commands.Leave) -> None:
    if step.epoch <= cell.last_epoch:
        return
    _check_idle(cell)
    if not all(cell.owned[slot] for slot in step.slots):
        raise Conflict(f"cell {cell.number} does not have all the slots of move {step.epoch}")
    for namespace in cell.adopting:
        if slot_of(namespace) in step.slots:
            raise Conflict(
                f"the namespace {namespace!r} must finish `grainmesh cluster adopt` first"
            )
    effects.change_cell(last_epoch=step.epoch, leaving=Leaving(step.epoch, step.slots))


def _check_idle(cell: Cell) -> None:
    if cell.leaving or cell.arriving:
        raise Conflict(f"cell {cell.number} is still busy with move {cell.last_epoch}")


def fence(effects: Effects, cell: Cell, step: commands.Fence) -> None:
    leaving = cell.leaving
    if leaving and leaving.epoch == step.epoch and not leaving.fenced:
        effects.cell = cell.handed(leaving.slots, owned=False)
        effects.change_cell(leaving=msgspec.structs.replace(leaving, fenced=True))


def sweep(effects: Effects, cell: Cell, step: commands.Sweep) -> bool:
    """Deletes some of what has left, and tells whether all of it is gone."""
    leaving = cell.leaving
    if leaving is None or leaving.epoch != step.epoch:
        return True
    if not leaving.fenced:
        raise Conflict(f"move {step.epoch} is not fenced yet")
    doomed: list[bytes] = []
    for prefix in (*prefixes(leaving.slots), keys.FEED):
        if keys.after(prefix) > leaving.swept and len(doomed) < _KEYS_A_SWEEP:
            doomed += effects.stored_keys(prefix, leaving.swept, _KEYS_A_SWEEP - len(doomed))
    effects.copy_in(dict.fromkeys(key for key in doomed if key < keys.NAMESPACES_END))
    effects.writes.update(dict.fromkeys(doomed))
    done = len(doomed) < _KEYS_A_SWEEP
    rest = None if done else msgspec.structs.replace(leaving, swept=doomed[-1] + b"\0")
    effects.change_cell(leaving=rest)
    return done


def prefixes(slots: Iterable[int]) -> list[bytes]:
    return [slot.to_bytes(2) for slot in sorted(slots)]


def arrive(effects: Effects, cell: Cell, step: commands.Arrive) -> None:
    if step.epoch > cell.last_epoch:
        _check_idle(cell)
        if any(cell.owned[slot] for slot in step.slots):
            raise Conflict(f"cell {cell.number} already has slots of move {step.epoch}")
        effects.change_cell(last_epoch=step.epoch, arriving=Arriving(step.epoch, step.slots))


def load(effects: Effects, cell: Cell, step: commands.Load) -> None:
    """Takes in one page. The page that ends a fenced source's feed activates the slots."""
    arriving, page = cell.arriving, step.page
    if arriving is None or (arriving.epoch, arriving.step) != (step.epoch, step.step):
        return
    if not {int.from_bytes(key[:2]) for key in page.writes} <= set(arriving.slots):
        raise Conflict(f"a page of move {step.epoch} has keys of other slots")
    take_model(effects, page.model)
    effects.copy_in(page.writes)
    if page.fenced and page.complete:
        effects.clock_ms = max(effects.clock_ms, page.clock_ms)
        effects.cell = cell.handed(arriving.slots, owned=True)
        effects.change_cell(arriving=None)
    else:
        count = arriving.keys + len(page.writes)
        progress = Arriving(step.epoch, arriving.slots, step.step + 1, page.place, count)
        effects.change_cell(arriving=progress)


def take_model(effects: Effects, model: Model | None) -> None:
    if model and effects.model and model.id != effects.model.id:
        raise Conflict(
            f"the vectors are of {model.source} ({model.dimensions} dimensions), and the cell's "
            f"are of {effects.model.source} ({effects.model.dimensions})"
        )
    effects.model = effects.model or model
