"""Keeps the queues of ready tasks, and the leases of those in progress, in step with the grains.

A ready task has the key `QUEUE | hash of its queue and assigned agent | priority | seq`. The key
that ends at the hash holds a place before which there is no task, since claims leave a long run of
deleted keys at the front.
"""

from collections.abc import Iterator
from hashlib import blake2b
from heapq import merge

from grainmesh_api.errors import Conflict
from grainmesh_api.fleet import DEFAULT_LEASE_MS
from grainmesh_api.payload import Payload
from grainmesh_node.rules import dependencies, fields, links
from grainmesh_node.rules.links import Held
from grainmesh_node.state import scans, timers
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys, records
from grainmesh_node.storage.namespace import NamespaceKeys
from grainmesh_node.storage.records import Lease

_DEFAULT_PRIORITY = 3
_ASIDE_MS = 60_000


def status_of(grain: Held) -> str | None:
    return fields.text(grain.payload, "task_status") if grain.code == fields.GOAL else None


def assignee(task: Held) -> str:
    return fields.text(task.payload, "assigned_agent") or ""


def _stem(txn: Transaction, queue: str | None, agent: str) -> bytes:
    names = records.encode((queue or "", agent))
    return txn.prefix + keys.QUEUE + blake2b(names, digest_size=16).digest()


def _place(txn: Transaction, task: Held) -> tuple[bytes, bytes]:
    given = fields.number(task.payload, "priority")
    priority = min(max(_DEFAULT_PRIORITY if given is None else given, -(2**63)), 2**63 - 1)
    place = (priority + 2**63).to_bytes(8) + task.seq.to_bytes(keys.SEQ_BYTES)
    return _stem(txn, fields.text(task.payload, "task_queue"), assignee(task)), place


def enter(txn: Transaction, goal: Held, lease: Lease | None = None) -> None:
    """For a goal that has become current. `lease` is that of the version before it."""
    _offer(txn, goal)
    if status_of(goal) == "in_progress":
        set_lease(txn, goal.address, lease or Lease(goal.seq, txn.time_ms + DEFAULT_LEASE_MS))
    if dependencies.is_satisfied(goal):
        for dependant in dependencies.satisfy(txn, goal):
            _offer(txn, dependant)


def _offer(txn: Transaction, goal: Held) -> None:
    if status_of(goal) == "pending" and not dependencies.must_wait(txn, goal):
        stem, place = _place(txn, goal)
        txn.writes[stem + place] = goal.address
        txn.writes[stem] = min(txn.get(stem) or place, place)


def _withdraw(txn: Transaction, task: Held) -> None:
    txn.writes[b"".join(_place(txn, task))] = None


def leave(txn: Transaction, goal: Held) -> Lease | None:
    """For a goal that is no longer current. Returns the lease that it had."""
    status = status_of(goal)
    if status == "pending":
        _withdraw(txn, goal)
    if dependencies.is_satisfied(goal):
        dependencies.unsatisfy(txn, goal)
    return set_lease(txn, goal.address, None) if status == "in_progress" else None


def set_aside(txn: Transaction, task: Held) -> None:
    """Takes a task that refused a claim out of the way of those behind it, for a while."""
    _withdraw(txn, task)
    timers.start(txn, txn.time_ms + _ASIDE_MS, timers.Kind.ASIDE, task.address)


def put_back(txn: Transaction, timer: timers.Timer) -> None:
    if (task := links.find(txn, timer.about)) and not task.record.superseded_by:
        _offer(txn, task)


def ready(txn: Transaction, queue: str | None, agent: str) -> Iterator[Held]:
    """Those that are for anyone or for this agent, by priority, and then oldest first."""
    for _, address in merge(*(_listed(txn, _stem(txn, queue, name)) for name in ("", agent))):
        yield links.require(txn, address)


def _listed(txn: Transaction, stem: bytes) -> Iterator[tuple[bytes, bytes]]:
    if front := txn.get(stem):
        rows = scans.rows(txn, stem, front)
        first = next(rows, None)
        txn.writes[stem] = first[0] if first else None
        if first:
            yield first
            yield from rows


def lease_of(space: NamespaceKeys, address: bytes) -> Lease | None:
    value = space.get(space.prefix + keys.LEASE + address)
    return records.decode_lease(value) if value else None


def set_lease(txn: Transaction, address: bytes, lease: Lease | None) -> Lease | None:
    if before := lease_of(txn, address):
        timers.cancel(txn, before.until_ms, timers.Kind.LEASE, address)
    if lease:
        timers.start(txn, lease.until_ms, timers.Kind.LEASE, address)
    txn.writes[txn.prefix + keys.LEASE + address] = records.encode(lease) if lease else None
    return before


def lease_lost() -> Conflict:
    cause = "the caller does not hold the task: its lease ran out, or it is another agent's"
    return Conflict(cause, reason="ERR_LEASE_LOST")


def check_holder(txn: Transaction, task: Held, successor: Payload | None = None) -> None:
    """Anyone may cancel a task. All else is for the agent that has it."""
    if successor and fields.text(successor, "task_status") == "cancelled":
        return
    if status_of(task) in ("in_progress", "delegated"):
        lease, holder = lease_of(txn, task.address), assignee(task)
        if (holder and holder != txn.actor) or (lease and lease.until_ms <= txn.time_ms):
            raise lease_lost()
