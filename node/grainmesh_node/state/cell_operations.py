"""The operations on a cell as a whole. Each checks before it changes, and is harmless twice."""

from typing import Any

from grainmesh_api.errors import Conflict
from grainmesh_api.slots import SLOTS
from grainmesh_consensus.log import Refused
from grainmesh_node.rules import system
from grainmesh_node.state import adoption, cell_keys, commands, moves
from grainmesh_node.state.cell import OLDEST_FEATURE, SUPPORTED_FEATURE, Cell
from grainmesh_node.state.effects import Effects
from grainmesh_node.storage.records import Model


def run(effects: Effects, operation: commands.CellOperation) -> Any:
    if isinstance(operation, commands.SetModel):
        return _set_model(effects, operation)
    if isinstance(operation, commands.Found):
        if effects.cell is None:
            owned = bytes([operation.number == 0]) * SLOTS
            effects.cell = Cell(operation.number, operation.feature, owned)
        check_feature(effects.cell)
        check_not_outdated(effects.cell)
        return None
    if isinstance(operation, commands.PutCatalog):
        return _put_catalog(effects, operation)
    if effects.cell is None:
        raise Conflict("this store is not a cell of a cluster")
    return _OPERATIONS[type(operation)](effects, effects.cell, operation)


def check_feature(cell: Cell | None) -> None:
    if cell and cell.feature > SUPPORTED_FEATURE:
        raise Refused(
            f"the cell runs feature version {cell.feature}, and this release has only "
            f"{SUPPORTED_FEATURE}; upgrade this node"
        )


def check_not_outdated(cell: Cell | None) -> None:
    """Replicas that applied the same entries by other rules would differ without knowing it."""
    if cell and cell.feature < OLDEST_FEATURE:
        raise Refused(
            f"the cell runs feature version {cell.feature}, whose rules this release no longer "
            "has; stop the whole cluster, and run `grainmesh cluster recover` for each cell"
        )


def _set_model(effects: Effects, operation: commands.SetModel) -> Model | None:
    if operation.replaces == (effects.model.id if effects.model else None):
        effects.model = operation.model
    return effects.model


def _raise_feature(effects: Effects, cell: Cell, operation: commands.RaiseFeature) -> None:
    effects.change_cell(feature=max(cell.feature, operation.feature))
    check_feature(effects.cell)


def _put_catalog(effects: Effects, operation: commands.PutCatalog) -> bool:
    """Cell 0 takes only the very next version, which orders all changes. Others take any newer."""
    version, copies = effects.catalog_version, effects.cell and effects.cell.number
    taken = operation.version > version if copies else operation.version == version + 1
    if taken:
        effects.catalog_version = operation.version
        effects.writes.update(cell_keys.catalog_writes(operation.version, operation.catalog))
    return taken


def _mark(effects: Effects, _cell: Cell, operation: commands.Mark) -> None:
    effects.change_cell(mark=operation.token)


_OPERATIONS: dict[type, Any] = {
    commands.RaiseFeature: _raise_feature,
    commands.Mark: _mark,
    commands.Attest: system.attest,
    commands.Leave: moves.leave,
    commands.Fence: moves.fence,
    commands.Sweep: moves.sweep,
    commands.Arrive: moves.arrive,
    commands.Load: moves.load,
    commands.Admit: adoption.admit,
    commands.Fill: adoption.fill,
    commands.Abandon: adoption.abandon,
}
