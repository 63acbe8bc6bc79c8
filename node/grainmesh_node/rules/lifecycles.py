"""The moves that action records, goals and tasks may make, as tables."""

from typing import NamedTuple

from grainmesh_api.errors import Denied
from grainmesh_api.payload import Payload
from grainmesh_node.rules import dependencies, fields, links
from grainmesh_node.rules.links import Held
from grainmesh_node.storage.namespace import NamespaceKeys


class Lifecycle(NamedTuple):
    what: str
    field: str
    moves: dict[str | None, tuple[str, ...]]  # from None, for a grain that joins the lifecycle


ACTIONS = Lifecycle(
    "an action",
    "action_status",
    {
        None: ("planned",),
        "planned": ("executing", "blocked"),
        "blocked": ("planned",),
        "executing": ("confirmed", "failed"),
    },
)
GOALS = Lifecycle(
    "a goal",
    "goal_state",
    {
        None: ("active", "satisfied", "failed", "suspended"),
        "active": ("satisfied", "failed", "suspended"),
        "suspended": ("active", "failed"),
    },
)
TASKS = Lifecycle(
    "a task",
    "task_status",
    {
        None: ("pending",),
        "pending": ("in_progress", "cancelled"),
        "in_progress": ("blocked", "delegated", "completed", "cancelled", "pending"),
        "blocked": ("in_progress", "cancelled"),
        "delegated": ("completed", "cancelled"),
    },
)

_GOAL_STATES = {"blocked": "suspended", "completed": "satisfied", "cancelled": "failed"}


def illegal(cause: str) -> Denied:
    return Denied(cause, reason="ERR_ILLEGAL_MOVE")


def check_move(lifecycle: Lifecycle, before: str | None, after: str | None) -> None:
    ways = lifecycle.moves.get(before, ())
    if after not in ways:
        start = f"that is {before:.40}" if before else f"without {lifecycle.field}"
        rest = f"only to {' or '.join(ways)}" if ways else "as that is final"
        raise illegal(f"{lifecycle.what} {start} cannot move to {after or 'no status'}, {rest}")


def _moved(lifecycle: Lifecycle, old: Payload, new: Payload) -> bool:
    before, after = fields.text(old, lifecycle.field), fields.text(new, lifecycle.field)
    if before != after:
        check_move(lifecycle, before, after)
    return before != after


def goal_state_of(task_status: str, has_dependencies: bool) -> str:
    """OMS lets no goal be active before its dependencies, and a claim is what checks those."""
    waits = task_status == "pending" and has_dependencies
    return "suspended" if waits else _GOAL_STATES.get(task_status, "active")


def check(space: NamespaceKeys, old: Held, new: Payload) -> None:
    if old.code == fields.ACTION:
        _moved(ACTIONS, old.payload, new)
        resource = fields.text(old.payload, "resource")
        is_record = fields.text(old.payload, "action_status")
        if is_record and resource and resource != fields.text(new, "resource"):
            raise illegal("an action record stays with its resource; plan another action")
    elif old.code == fields.GOAL:
        _check_goal(space, old.payload, new)


def check_chain(space: NamespaceKeys, old: Held, successor: bytes) -> None:
    """Each move from `old` on, through the versions that its successor already has."""
    for address in [successor, *links.later(space, successor)]:
        new = links.find(space, address)
        check(space, old, new.payload if new else {})
        old = new or old


def _check_goal(space: NamespaceKeys, old: Payload, new: Payload) -> None:
    state, status = fields.text(new, "goal_state"), fields.text(new, "task_status")
    changed = state != fields.text(old, "goal_state")
    if _moved(TASKS, old, new):
        if (
            fields.text(old, "task_status") is None
            and fields.text(old, "goal_state") not in GOALS.moves
        ):
            raise illegal("a goal that has ended cannot become a task")
        advances = status in ("in_progress", "completed")
        if state != goal_state_of(status or "", bool(fields.listed(new, "depends_on"))):
            raise illegal("a task's goal_state follows from its task_status; leave it out")
    elif status and changed:
        raise illegal("a task's goal_state follows from its task_status; change that instead")
    else:
        advances = _moved(GOALS, old, new) and state in ("active", "satisfied")
    # Both versions count, or a move could drop what stands in its way.
    if advances and (waiting := dependencies.unmet(space, old) or dependencies.unmet(space, new)):
        cause = f"it depends on {waiting:.80}, which is not a satisfied goal of this namespace"
        raise Denied(cause, reason="ERR_DEPENDENCY")
    if changed and state == "satisfied":
        needed = max(fields.number(version, "evidence_required") or 0 for version in (old, new))
        given = {a for a in fields.addresses(new, "satisfaction_evidence") if space.seq_of(a) > 0}
        if len(given) < needed:
            cause = f"it needs {needed:,} grains of this namespace as evidence, not {len(given):,}"
            raise Denied(cause, reason="ERR_EVIDENCE_REQUIRED")
