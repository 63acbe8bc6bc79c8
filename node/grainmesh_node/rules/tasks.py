"""Tasks: goals that one agent at a time claims from a pool, for the length of a lease."""

from contextlib import suppress
from itertools import islice
from typing import Any

from grainmesh_api import codec, fleet
from grainmesh_api.arguments import joined
from grainmesh_api.errors import Conflict, Denied, InvalidArgument, NotFound
from grainmesh_api.fleet import DEFAULT_LEASE_MS, Claim
from grainmesh_node.rules import (
    authority,
    changes,
    dependencies,
    goals,
    lifecycles,
    links,
    pool,
    versions,
)
from grainmesh_node.rules.links import Held
from grainmesh_node.state.timers import Timer
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage.records import Lease

# Of ready tasks that refuse a claim, as a policy may. The first few might suit another agent.
_LEFT_IN_PLACE = 32
_MAX_PASSED_OVER = 1000


def create(txn: Transaction, call: fleet.CreateTask) -> str:
    needs = goals.needs_of(txn, call)
    return changes.add_fields(
        txn,
        "goal",
        call.fields,
        description=call.description,
        task_status="pending",
        goal_state=lifecycles.goal_state_of("pending", bool(needs)),
        task_queue=call.queue,
        priority=call.priority,
        depends_on=needs,
    ).hex()


def _latest(txn: Transaction, address: str) -> tuple[Held, Held]:
    """The version that was named, and the current one."""
    named = goals.require(txn, address)
    task = links.latest(txn, named.address)
    if task is None:
        raise NotFound(f"the latest version of the task {address} was forgotten")
    if pool.status_of(task) is None:
        raise InvalidArgument(f"{address} is a goal without task_status, and not a task")
    return named, changes.visible(txn, task.address)


def claim(txn: Transaction, call: fleet.ClaimTask) -> Claim | None:
    changes.act_as(txn, call.agent, "agent")
    if call.task:
        # Its timer may be waiting behind many others.
        current = _return_if_lapsed(txn, _latest(txn, call.task)[1])
        return _take(txn, current, call.lease_ms)
    for count, task in enumerate(islice(pool.ready(txn, call.queue, txn.actor), _MAX_PASSED_OVER)):
        # Each of these refuses before anything is written.
        with suppress(Conflict, Denied, InvalidArgument, NotFound):
            return _take(txn, changes.visible(txn, task.address), call.lease_ms)
        if count >= _LEFT_IN_PLACE or dependencies.unmet(txn, task.payload):
            pool.set_aside(txn, task)
    return None


def _take(txn: Transaction, task: Held, lease_ms: int | None) -> Claim:
    status = pool.status_of(task)
    if status not in ("pending", "blocked"):
        raise Conflict(f"the task is taken: it is already {status!s:.40}", reason="ERR_TAKEN")
    if status == "pending" and pool.assignee(task) not in ("", txn.actor):
        raise Conflict("the task is assigned to another agent", reason="ERR_TAKEN")
    changed = {"task_status": "in_progress", "assigned_agent": txn.actor, "state_reason": None}
    address = changes.supersede(txn, task, changed, claiming=True)
    return _lease(txn, address, txn.seq_of(address), lease_ms)


def _lease(txn: Transaction, address: bytes, claim_seq: int, lease_ms: int | None) -> Claim:
    lease = Lease(claim_seq, txn.time_ms + (lease_ms or DEFAULT_LEASE_MS))
    pool.set_lease(txn, address, lease)
    return Claim(address.hex(), lease.until_ms)


def _held_lease(txn: Transaction, named: Held, task: Held) -> Lease:
    """A claim from before the present one is refused, even if its agent has the same name."""
    lease = pool.lease_of(txn, task.address)
    if lease is None or (pool.status_of(named) == "in_progress" and named.seq < lease.claim_seq):
        raise pool.lease_lost()
    pool.check_holder(txn, task)
    return lease


def renew(txn: Transaction, call: fleet.RenewLease) -> Claim:
    changes.act_as(txn, call.agent, "agent")
    named, task = _latest(txn, call.task)
    lease = _held_lease(txn, named, task)
    lease_ms = call.lease_ms or max(DEFAULT_LEASE_MS, lease.until_ms - txn.time_ms)
    return _lease(txn, task.address, lease.claim_seq, lease_ms)


def move(txn: Transaction, call: fleet.MoveTask) -> str:
    if call.agent or call.status != "cancelled":
        changes.act_as(txn, call.agent, "agent")
    named, task = _latest(txn, call.task)
    status = pool.status_of(task)
    by_claim = pool.status_of(named) == "in_progress" and status != "delegated"
    if call.status != "cancelled" and (by_claim or status == "in_progress"):
        _held_lease(txn, named, task)
    lifecycles.check_move(lifecycles.TASKS, status, call.status)
    changed: dict[str, Any] = {"state_reason": None}
    own = {"task_status": call.status, "state_reason": call.reason or None}
    if call.delegate_to:
        to = call.delegate_to
        own |= {"assigned_agent": to, "delegate_to": to, "delegate_from": txn.actor}
    if call.status == "pending":
        changed["assigned_agent"] = None
    return changes.supersede(txn, task, changed | joined(call.fields, own)).hex()


def end_lease(txn: Transaction, timer: Timer) -> None:
    if task := links.find(txn, timer.about):
        _return_if_lapsed(txn, task)


def _return_if_lapsed(txn: Transaction, task: Held) -> Held:
    """No policy keeps a task from the pool: it only goes back to where it was."""
    lease = pool.lease_of(txn, task.address)
    if lease is None or lease.until_ms > txn.time_ms:
        return task
    try:
        draft = changes.successor_of(txn, task, {"task_status": "pending", "assigned_agent": None})
    except InvalidArgument:  # a foreign blob that our rules can make no new version of
        pool.leave(txn, task)
        return task
    with authority.of_the_store(txn):
        returned = versions.store(txn, draft, codec.payload_of(draft.blob))
        versions.link(txn, task, returned, txn.time_ms)
    return links.require(txn, returned)
