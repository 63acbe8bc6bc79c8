"""Hands each operation on a namespace to its rule. An error undoes all of the operation."""

from collections.abc import Callable
from typing import Any

import msgspec

from grainmesh_api import fleet, governance, primitive_calls
from grainmesh_api.errors import Error
from grainmesh_api.governance import SYSTEM_NAMESPACE
from grainmesh_api.turns import in_turns
from grainmesh_node.rules import (
    actions,
    authority,
    ballots,
    changes,
    consents,
    erasure,
    expiry,
    goals,
    imports,
    links,
    pool,
    primitives,
    states,
    system,
    tasks,
    worth,
)
from grainmesh_node.state import commands, timers
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage.records import Vectors


def run(txn: Transaction, operation: commands.NamespaceOperation) -> Any:
    """The result is plain data without content, so that it can be remembered for a retry."""
    if txn.name == SYSTEM_NAMESPACE and type(operation) is not commands.PutVectors:
        raise system.read_only()
    if txn.grant is None:
        return _OPERATIONS[type(operation)](txn, operation)
    before = authority.size_of(txn.state)
    result = _OPERATIONS[type(operation)](txn, operation)
    authority.check_growth(txn, txn.grant, before)
    return result


def fire(txn: Transaction, timer: timers.Timer) -> None:
    with txn.undone_on_error():
        _TIMERS[timer.kind](txn, timer)


def _add(txn: Transaction, operation: commands.Add) -> list[bytes]:
    addresses: list[bytes] = []
    try:
        for draft in in_turns(operation.drafts):
            addresses.append(changes.add(txn, draft))
    except Error as error:
        if len(operation.drafts) > 1:
            error.within(len(addresses)).within("grains")
        raise
    return addresses


def _supersede(txn: Transaction, operation: commands.Supersede) -> list[bytes]:
    old = changes.visible(txn, operation.address)
    return [changes.supersede(txn, old, operation.changes, operation.vector)]


def _forget(txn: Transaction, operation: commands.Forget) -> None:
    changes.forget(txn, links.require(txn, operation.address), operation.justification)


def _put_vectors(txn: Transaction, operation: commands.PutVectors) -> None:
    if txn.model is None or txn.model.id != operation.model:
        return
    txn.follow_model()
    for seq, chunks in operation.chunks.items():
        if txn.record(seq) and not txn.has_vectors(seq, operation.model):
            txn.put_vectors(seq, Vectors(operation.model, chunks, given=False))
    txn.state.embedded_seq = max(txn.state.embedded_seq, operation.upto_seq)


def _perform(txn: Transaction, operation: commands.Perform) -> Any:
    decode, rule = _PERFORMED[operation.method]
    return rule(txn, decode(operation.call))


_RULES: dict[type, Callable[[Transaction, Any], Any]] = {
    fleet.OpenBallot: ballots.open_ballot,
    fleet.CastVote: ballots.vote,
    fleet.PlanAction: actions.plan,
    fleet.MoveAction: actions.move,
    fleet.CreateGoal: goals.create,
    fleet.MoveGoal: goals.move,
    fleet.CreateTask: tasks.create,
    fleet.ClaimTask: tasks.claim,
    fleet.RenewLease: tasks.renew,
    fleet.MoveTask: tasks.move,
    governance.SetVerification: changes.set_verification,
    governance.LiftHold: changes.lift_hold,
    governance.WithdrawConsent: consents.withdraw,
    governance.ForgetSubject: erasure.forget_subject,
    governance.DropNamespace: erasure.drop_namespace,
    governance.SetExpiry: expiry.set_expiry,
    primitive_calls.Promote: primitives.promote,
    primitive_calls.AddAliases: primitives.add_aliases,
    primitive_calls.AddHyperedge: primitives.add_hyperedge,
    primitive_calls.GiveFeedback: primitives.give_feedback,
    primitive_calls.SetDecay: worth.set_decay,
    primitive_calls.PutStates: states.put,
}
_PERFORMED: dict[str, Any] = {
    kind.__name__: (msgspec.msgpack.Decoder(kind).decode, rule) for kind, rule in _RULES.items()
}
_OPERATIONS: dict[type, Any] = {
    commands.Add: _add,
    commands.Supersede: _supersede,
    commands.Forget: _forget,
    commands.Import: imports.run,
    commands.PutVectors: _put_vectors,
    commands.Perform: _perform,
    commands.Use: worth.refresh,
    commands.Tick: lambda *_: None,
}
_TIMERS = {
    timers.Kind.BALLOT: ballots.close,
    timers.Kind.LEASE: tasks.end_lease,
    timers.Kind.CASCADE: consents.cascade,
    timers.Kind.EXPIRY: expiry.sweep,
    timers.Kind.SPARED: expiry.retry,
    timers.Kind.ASIDE: pool.put_back,
}
