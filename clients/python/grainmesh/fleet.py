"""The SDK's methods for ballots, action records, goals and tasks, in the form of operations.py."""

import math
import time
from collections.abc import Collection, Mapping
from typing import Any

from grainmesh.arguments import Fields, Named, Span, call_of, map_of, seconds_of
from grainmesh.operations import Steps, When
from grainmesh_api import fleet
from grainmesh_api.calls import Call, Page
from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_api.fleet import (
    ActionRecord,
    ActionStatus,
    Ballot,
    CarriedWrite,
    Claim,
    GoalState,
    Task,
    TaskMove,
)
from grainmesh_api.grain import Grain
from grainmesh_api.values import DEFAULT_NAMESPACE

_WAIT_MS = 2000


def _ms(span: Span | None, field: str) -> int | None:
    if span is None:
        return None
    span_ms = math.ceil(seconds_of(span, field) * 1000)
    if not 0 < span_ms <= fleet.MAX_SPAN_MS:
        cause = "must be more than 0 seconds, and at most 366 days"
        raise InvalidArgument(cause, reason="ERR_RANGE", field=field)
    return span_ms


def _address(named: Named | Claim | Ballot | None) -> Any:
    return (
        named.hash if isinstance(named, Claim) else named.id if isinstance(named, Ballot) else named
    )


def open_ballot(
    claim: str | Mapping[str, Any] | None = None,
    *,
    voters: Collection[str],
    threshold: int | None = None,
    about: Named | None = None,
    write: CarriedWrite | None = None,
    deadline: When | None = None,
    duration: Span | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[Ballot]:
    """Opens a ballot on a claim, a grain or a write. By default it takes a majority to pass.

    `write` happens only if it passes. It fails at `deadline`, or after `duration` seconds.
    """
    terms = (voters, threshold, deadline, _ms(duration, "duration"), write)
    ballot: Ballot = yield call_of(fleet.OpenBallot, namespace, claim, about, *terms)
    return ballot


def vote(
    ballot: str | Ballot,
    *,
    agree: bool,
    voter: str = "",
    reason: str = "",
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[Ballot]:
    """Casts a vote, by default as the client's identity. If it decides, `outcome` is set.

    Raises `Conflict` if this voter has voted, or the ballot is closed.
    """
    after: Ballot = yield call_of(fleet.CastVote, namespace, _address(ballot), agree, voter, reason)
    return after


def get_ballot(ballot: str | Ballot, *, namespace: str = DEFAULT_NAMESPACE) -> Steps[Ballot]:
    """The ballot as it stands, with its proposal."""
    found: Ballot = yield call_of(fleet.GetBallot, namespace, _address(ballot), 0)
    return found


def wait_for_ballot(
    ballot: str | Ballot, *, timeout: Span | None = None, namespace: str = DEFAULT_NAMESPACE
) -> Steps[Ballot]:
    """The ballot once it is decided. After `timeout` seconds it raises `Unavailable`."""
    until = time.monotonic() + (math.inf if timeout is None else seconds_of(timeout, "timeout"))
    while True:
        wait_ms = math.ceil(min(max(until - time.monotonic(), 0) * 1000, _WAIT_MS))
        found: Ballot = yield call_of(fleet.GetBallot, namespace, _address(ballot), wait_ms)
        if found.outcome:
            return found
        if time.monotonic() >= until:
            raise Unavailable(f"the ballot {found.id} is still open", reason="ERR_DEADLINE")


def list_ballots(
    *, decided: bool = False, namespace: str = DEFAULT_NAMESPACE
) -> Call[Page[Ballot]]:
    """Iterates over the open ballots, or the decided ones, newest first."""
    call: Call[Page[Ballot]] = call_of(fleet.ListBallots, namespace, decided, "")
    return call


def plan_action(
    tool_name: str,
    *,
    resource: str | None = None,
    because: Collection[Named] = (),
    fields: Fields = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Records a planned action with the grains that led to it, and returns its address."""
    hash: str = yield call_of(
        fleet.PlanAction, namespace, tool_name, resource, because, map_of(fields)
    )
    return hash


def move_action(
    action: Named,
    status: ActionStatus,
    *,
    because: Collection[Named] = (),
    fields: Fields = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Moves an action on, and returns the new version's address.

    Raises `Denied` for an illegal move, and `Conflict` if another writer moved it first.
    """
    terms = (status, because, map_of(fields))
    hash: str = yield call_of(fleet.MoveAction, namespace, action, *terms, hash="action")
    return hash


def find_actions(
    *,
    resource: str | None = None,
    status: ActionStatus | Collection[ActionStatus] | None = None,
    tool_name: str | None = None,
    before: When | None = None,
    page_size: int = 100,
    namespace: str = DEFAULT_NAMESPACE,
) -> Call[Page[ActionRecord]]:
    """Iterates over action records with their reasons, the most recently moved first."""
    statuses = [] if status is None else [status] if isinstance(status, str) else status
    if status is not None and not statuses:
        raise InvalidArgument("must not be empty", reason="ERR_EMPTY", field="status")
    terms = (resource, statuses, tool_name, before, page_size, "")
    call: Call[Page[ActionRecord]] = call_of(
        fleet.FindActions, namespace, *terms, statuses="status"
    )
    return call


def unconfirmed_actions(
    *,
    resource: str | None = None,
    before: When | None = None,
    include_failed: bool = False,
    namespace: str = DEFAULT_NAMESPACE,
) -> Call[Page[ActionRecord]]:
    """Iterates over the actions that were planned, and have come to no end."""
    statuses: list[ActionStatus] = ["planned", "executing", "blocked"]
    statuses += ["failed"] if include_failed else []
    return find_actions(resource=resource, status=statuses, before=before, namespace=namespace)


def explain_action(
    *,
    resource: str | None = None,
    status: ActionStatus | Collection[ActionStatus] | None = None,
    tool_name: str | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[ActionRecord | None]:
    """The last such action, with the grains that led to it, in one call."""
    page: Page[ActionRecord] = yield find_actions(
        resource=resource, status=status, tool_name=tool_name, page_size=1, namespace=namespace
    )
    return page.items[0] if page.items else None


def last_action(
    *,
    resource: str | None = None,
    status: ActionStatus | Collection[ActionStatus] | None = None,
    tool_name: str | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[Grain | None]:
    """The last such action."""
    record = yield from explain_action(
        resource=resource, status=status, tool_name=tool_name, namespace=namespace
    )
    return record.grain if record else None


def create_goal(
    description: str,
    *,
    depends_on: Collection[Named] = (),
    fields: Fields = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Adds a goal, which starts suspended if it depends on one that is not satisfied."""
    hash: str = yield call_of(fleet.CreateGoal, namespace, description, depends_on, map_of(fields))
    return hash


def move_goal(
    goal: Named,
    state: GoalState,
    *,
    reason: str = "",
    evidence: Collection[Named] = (),
    fields: Fields = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Changes a goal's state, and returns the new version's address."""
    terms = (state, reason, evidence, map_of(fields))
    hash: str = yield call_of(fleet.MoveGoal, namespace, goal, *terms, hash="goal")
    return hash


def get_goal(goal: Named, *, namespace: str = DEFAULT_NAMESPACE) -> Steps[Grain]:
    """The latest version of a goal, given any."""
    found: Task = yield call_of(fleet.GetTask, namespace, goal, task="goal")
    return found.grain


def create_task(
    description: str,
    *,
    queue: str | None = None,
    priority: int | None = None,
    depends_on: Collection[Named] = (),
    fields: Fields = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Adds a task to the pool. Lower priorities are claimed first, and the default is 3."""
    terms = (queue, priority, depends_on, map_of(fields))
    hash: str = yield call_of(fleet.CreateTask, namespace, description, *terms)
    return hash


def claim_task(
    task: Claim | Named | None = None,
    *,
    agent: str = "",
    queue: str | None = None,
    lease: Span | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[Claim | None]:
    """Takes the next ready task for `lease` seconds, by default 60. None if there is none.

    Given a task, it takes that one, pending or blocked, or raises `Conflict`.
    """
    claim: Claim | None = yield call_of(
        fleet.ClaimTask, namespace, agent, queue, _address(task), _ms(lease, "lease")
    )
    return claim


def renew_lease(
    claim: Claim | Named,
    *,
    agent: str = "",
    lease: Span | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[Claim]:
    """Has a lease end `lease` seconds from now. By default that is 60, unless more are left.

    Raises `Conflict` if it has run out, and the work must then stop.
    """
    renewed: Claim = yield call_of(
        fleet.RenewLease, namespace, _address(claim), agent, _ms(lease, "lease"), task="claim"
    )
    return renewed


def move_task(
    task: Claim | Named,
    status: TaskMove,
    *,
    agent: str = "",
    delegate_to: str | None = None,
    reason: str = "",
    fields: Fields = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Completes, blocks, delegates or cancels a task, or gives it back as "pending"."""
    terms = (status, agent, delegate_to, reason, map_of(fields))
    hash: str = yield call_of(fleet.MoveTask, namespace, _address(task), *terms)
    return hash


def get_task(task: Claim | Named, *, namespace: str = DEFAULT_NAMESPACE) -> Steps[Task]:
    """The latest version of a task, given any, and the end of its lease."""
    found: Task = yield call_of(fleet.GetTask, namespace, _address(task))
    return found
