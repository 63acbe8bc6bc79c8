"""Creates goals, and changes their state."""

from grainmesh_api import fleet
from grainmesh_api.arguments import joined
from grainmesh_api.errors import InvalidArgument
from grainmesh_node.rules import changes, dependencies, fields, lifecycles
from grainmesh_node.rules.links import Held
from grainmesh_node.state.transaction import Transaction


def require(txn: Transaction, address: str, field: str = "") -> Held:
    goal = changes.visible(txn, bytes.fromhex(address))
    if goal.code != fields.GOAL:
        raise InvalidArgument(f"{address} is not the address of a goal or task", field=field)
    return goal


def needs_of(txn: Transaction, call: fleet.CreateGoal | fleet.CreateTask) -> list[str]:
    """A misspelled one would keep the goal waiting for ever."""
    for address in call.depends_on:
        require(txn, address, "depends_on")
    if "depends_on" in call.fields:
        raise InvalidArgument("is set by the call itself", field="depends_on")
    return call.depends_on


def create(txn: Transaction, call: fleet.CreateGoal) -> str:
    needs = needs_of(txn, call)
    state = "suspended" if dependencies.unmet(txn, {fields.KEY["depends_on"]: needs}) else None
    own = {"description": call.description, "depends_on": needs, "goal_state": state}
    return changes.add_fields(txn, "goal", call.fields, **own).hex()


def move(txn: Transaction, call: fleet.MoveGoal) -> str:
    old = require(txn, call.hash)
    changes.check_current(old)
    lifecycles.check_move(lifecycles.GOALS, fields.text(old.payload, "goal_state"), call.state)
    own = {"goal_state": call.state, "state_reason": call.reason or None}
    changed = joined(call.fields, own | {"satisfaction_evidence": call.evidence})
    return changes.supersede(txn, old, {"state_reason": None} | changed).hex()
