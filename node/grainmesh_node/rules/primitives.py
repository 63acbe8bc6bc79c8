"""Promotion, aliases, hyperedges and feedback. Each new version goes through `changes`."""

from typing import Any

from grainmesh_api import primitive_calls
from grainmesh_api.arguments import joined
from grainmesh_api.errors import InvalidArgument, no_such_grain
from grainmesh_api.primitive_calls import Worth
from grainmesh_api.primitives import HOMES, NATURAL, Primitive, folded, names_of, primitive_of
from grainmesh_api.schema import TYPES
from grainmesh_node.rules import changes, fields, goals, lifecycles, links, worth
from grainmesh_node.rules.links import Held
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import usage

# The field that a primitive needs, which the fact's own words fill unless the caller does.
_WORDED = {"skill": "tool_name", "task": "description", "reasoning": "conclusion"}


def _require(grain: Held, primitive: Primitive) -> None:
    if (own := primitive_of(grain.code, grain.payload)) != primitive:
        cause = f"the primitive of {grain.address.hex()} is {own or 'none'}, not {primitive}"
        raise InvalidArgument(cause, field="hash")


def promote(txn: Transaction, call: primitive_calls.Promote) -> str:
    fact = changes.visible(txn, bytes.fromhex(call.hash))
    changes.check_current(fact)
    _require(fact, "fact")
    kind = TYPES[HOMES[call.primitive]]
    own: dict[str, Any] = {"primitive": call.primitive}
    if call.primitive == "skill":
        own["action_phase"] = "definition"
    if call.primitive == "task":
        needs = call.fields.get("depends_on", fact.payload.get("depends_on"))
        for need in needs if type(needs) is list else ():
            if not fields.as_address(need):
                raise InvalidArgument("must be addresses of goals or tasks", field="depends_on")
            goals.require(txn, need, "depends_on")
        state = lifecycles.goal_state_of("pending", bool(needs))
        own |= {"task_status": "pending", "goal_state": state}
    changed = joined(call.fields, own)
    if NATURAL.get(kind.code) == call.primitive:
        changed["primitive"] = None
    if (worded := _WORDED.get(call.primitive)) and worded not in fact.payload:
        triple = (fields.text(fact.payload, name) for name in ("subject", "relation", "object"))
        changed.setdefault(worded, " ".join(filter(None, triple)))
    vector = txn.given_vector(fact.seq, txn.model)
    return changes.supersede(txn, fact, changed, vector, into=kind).hex()


def add_aliases(txn: Transaction, call: primitive_calls.AddAliases) -> str:
    latest = links.latest(txn, changes.visible(txn, bytes.fromhex(call.hash)).address)
    if latest is None:
        raise no_such_grain(txn.name, call.hash)
    entity = changes.visible(txn, latest.address)
    _require(entity, "entity")
    names = names_of(entity.payload)
    known, added = set(map(folded, names)), []
    for alias in call.aliases:
        if folded(alias) not in known:
            known.add(folded(alias))
            added.append(alias)
    if not added:
        return entity.address.hex()
    changed = {"entity_aliases": names[1:] + added}
    return changes.supersede(txn, entity, changed, txn.given_vector(entity.seq, txn.model)).hex()


def add_hyperedge(txn: Transaction, call: primitive_calls.AddHyperedge) -> str:
    for member in call.members:
        changes.visible(txn, bytes.fromhex(member))
    return changes.add_fields(
        txn,
        "belief",
        call.fields,
        primitive="hyperedge",
        subject=call.label,
        relation="is_a",
        object="hyperedge",
        related_to=[{"hash": member} for member in call.members],
    ).hex()


def give_feedback(txn: Transaction, call: primitive_calls.GiveFeedback) -> Worth:
    grain = changes.visible(txn, bytes.fromhex(call.hash))
    worth.count(txn, [grain], call.success)
    earned = usage.of(txn, grain.seq)
    return usage.worth(txn.state, grain.record.blob, grain.payload, earned, txn.time_ms)
