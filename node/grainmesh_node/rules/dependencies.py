"""Marks each version of a goal as satisfied or awaited, so that no check walks its chain."""

from collections.abc import Iterator

from grainmesh_api.payload import Payload
from grainmesh_node.rules import fields, links
from grainmesh_node.rules.links import Held
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys
from grainmesh_node.storage.namespace import NamespaceKeys

_SATISFIED, _AWAITED = b"s", b"w"


def _key(space: NamespaceKeys, address: bytes) -> bytes:
    return space.prefix + keys.DEPENDENCY + address


def is_satisfied(grain: Held) -> bool:
    return grain.code == fields.GOAL and fields.text(grain.payload, "goal_state") == "satisfied"


def unmet(space: NamespaceKeys, payload: Payload) -> str | None:
    """The first of a goal's dependencies that is not satisfied."""
    for named in fields.listed(payload, "depends_on"):
        address = fields.as_address(named)
        if not (
            address and space.get(_key(space, address)) == _SATISFIED and space.seq_of(address) > 0
        ):
            return str(named) or "an empty address"
    return None


def must_wait(txn: Transaction, task: Held) -> bool:
    """If so, `satisfy` will name the task once its first obstacle is gone."""
    obstacle = unmet(txn, task.payload)
    if address := fields.as_address(obstacle):
        txn.writes[_key(txn, address)] = _AWAITED
    return obstacle is not None


def satisfy(txn: Transaction, goal: Held) -> Iterator[Held]:
    """Marks the goal, and yields the current grains that may have waited for it."""
    versions = links.chain(txn, goal.address)
    awaited = [address for address in versions if txn.get(_key(txn, address)) == _AWAITED]
    txn.writes.update({_key(txn, address): _SATISFIED for address in versions})
    if awaited:
        with txn.reader() as reader:
            for address in awaited:
                waiting = links.referrers(reader, "depends_on", address)
                yield from (grain for grain in waiting if not grain.record.superseded_by)


def unsatisfy(txn: Transaction, goal: Held) -> None:
    txn.writes.update({_key(txn, address): None for address in links.chain(txn, goal.address)})
