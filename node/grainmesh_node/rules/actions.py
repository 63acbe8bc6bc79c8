"""Action records: a chain of Action grains, each linked to the grains that led to it."""

from typing import Any

from grainmesh_api import fleet
from grainmesh_api.arguments import joined
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.payload import expand_value
from grainmesh_api.schema import COMMON
from grainmesh_api.values import wrong_kind
from grainmesh_node.rules import changes, fields, lifecycles
from grainmesh_node.state.transaction import Transaction

_LINKS = COMMON.fields["related_to"]


def _with_reasons(txn: Transaction, links: Any, because: list[str]) -> list[Any]:
    """As causal links, which carry over to each later version, unlike derived_from."""
    links = [] if links is None else links
    if type(links) is not list:
        raise wrong_kind("a list", links).within("related_to")
    for address in because:
        changes.visible(txn, bytes.fromhex(address))
    added = [{"hash": address, "relation_type": "causal"} for address in dict.fromkeys(because)]
    return [*links, *(link for link in added if link not in links)]


def plan(txn: Transaction, call: fleet.PlanAction) -> str:
    given = dict(call.fields)
    links = _with_reasons(txn, given.pop("related_to", None), call.because)
    own = {"tool_name": call.tool_name, "resource": call.resource, "action_status": "planned"}
    return changes.add_fields(txn, "action", given, related_to=links, **own).hex()


def move(txn: Transaction, call: fleet.MoveAction) -> str:
    old = changes.visible(txn, bytes.fromhex(call.hash))
    if old.code != fields.ACTION:
        raise InvalidArgument(f"{call.hash} is not the address of an action")
    changes.check_current(old)
    lifecycles.check_move(
        lifecycles.ACTIONS, fields.text(old.payload, "action_status"), call.status
    )
    changed = joined(call.fields, {"action_status": call.status})
    if call.status in ("confirmed", "failed"):
        changed.setdefault("is_error", call.status == "failed")
    if call.because:
        links = expand_value(_LINKS, fields.listed(old.payload, "related_to"))
        changed["related_to"] = _with_reasons(txn, changed.get("related_to", links), call.because)
    return changes.supersede(txn, old, changed).hex()
