"""Keeps the queues of ready tasks, and the leases of those in progress, in step with the grains.

A ready task has the key `QUEUE | hash of its queue | priority | seq`. The queue's own key holds a
place before which it is empty, since claims leave a long run of deleted keys at its front.
"""

from collections.abc import Iterator
from hashlib import blake2b

from grainmesh_api.errors import Conflict
from grainmesh_api.fleet import DEFAULT_LEASE_MS
from grainmesh_api.payload import Payload
from grainmesh_node.rules import fields, lifecycles, links
from grainmesh_node.rules.links import Held
from grainmesh_node.state import timers
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys, records
from grainmesh_node.storage.namespace import NamespaceKeys
from grainmesh_node.storage.records import Lease

_DEFAULT_PRIORITY = 3


def status_of(grain: Held) -> str | None:
    return fields.text(grain.payload, "task_status") if grain.code == fields.GOAL else None


def _stem(txn: Transaction, queue: str | None) -> bytes:
    return txn.prefix + keys.QUEUE + blake2b((queue or "").encode(), digest_size=16).digest()


def _place(txn: Transaction, task: Held) -> tuple[bytes, bytes]:
    given = fields.number(task.payload, "priority")
    priority = min(max(_DEFAULT_PRIORITY if given is None else given, -(2**63)), 2**63 - 1)
    place = (priority + 2**63).to_bytes(8) + task.seq.to_bytes(keys.SEQ_BYTES)
    return _stem(txn, fields.text(task.payload, "task_queue")), place


def enter(txn: Transaction, goal: Held, lease: Lease | None = None) -> None:
    """For a goal that has become current. `lease` is that of the version before it."""
    status = status_of(goal)
    if status == "pending" and not lifecycles.unmet(txn, goal.payload):
        stem, place = _place(txn, goal)
        txn.writes[stem + place] = goal.address
        txn.writes[stem] = min(txn.get(stem) or place, place)
    elif status == "in_progress":
        set_lease(txn, goal.address, lease or Lease(goal.seq, txn.time_ms + DEFAULT_LEASE_MS))
    elif lifecycles.is_satisfied(goal):
        _wake_dependants(txn, goal)


def _wake_dependants(txn: Transaction, goal: Held) -> None:
    with txn.reader() as reader:
        versions = links.chain(txn, goal.address)
        waiting = {g.seq: g for a in versions for g in links.referrers(reader, "depends_on", a)}
    for task in waiting.values():
        if status_of(task) == "pending" and not task.record.superseded_by:
            enter(txn, task)


def leave(txn: Transaction, goal: Held) -> Lease | None:
    """For a goal that is no longer current. Returns the lease that it had."""
    status = status_of(goal)
    if status == "pending":
        txn.writes[b"".join(_place(txn, goal))] = None
    return set_lease(txn, goal.address, None) if status == "in_progress" else None


def ready(txn: Transaction, queue: str | None) -> Iterator[Held]:
    """By priority, and then oldest first."""
    stem = _stem(txn, queue)
    if (front := txn.get(stem)) is None:
        return
    with txn.reader() as reader:
        for count, (place, address) in enumerate(reader.snapshot.items(stem, front)):
            if count == 0:
                txn.writes[stem] = place
                front = None
            yield links.require(txn, address)
    if front:
        txn.writes[stem] = None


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
        lease, holder = lease_of(txn, task.address), fields.text(task.payload, "assigned_agent")
        if (holder and holder != txn.actor) or (lease and lease.until_ms <= txn.time_ms):
            raise lease_lost()
