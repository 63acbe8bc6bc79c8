"""Proves the store's guarantees over a history. A pure function, which trusts no part of the store.

The journal claims an order for a namespace's writes, so no search for one is needed: `placement`
ties each change in it to a call, `states` replays it, and `order` holds it against real time.
Ballots and tasks have namespaces of their own, for `authors`, `ballots` and `tasks`.
"""

from collections.abc import Iterator
from itertools import chain

from grainmesh_bench.faults.checker import authors, ballots, ending, order, replies, tasks
from grainmesh_bench.faults.checker.placement import Placement
from grainmesh_bench.faults.checker.states import States
from grainmesh_bench.faults.history import History, Record, Violation


def check(history: History) -> list[Violation]:
    homes = {c.hash: name for name, record in history.namespaces.items() for c in record.journal}
    violations = [
        Violation(rule, name, evidence)
        for name, record in history.namespaces.items()
        for rule, evidence in _check_namespace(name, record, homes, history.ended_ms)
    ]
    for name, fleet in history.fleets.items():
        found = chain(
            authors.check(fleet, history.ended_ms), ballots.check(fleet), tasks.check(fleet)
        )
        violations += [Violation(rule, name, evidence) for rule, evidence in found]
    return violations + list(ending.check_replicas(history.replicas))


def _check_namespace(
    name: str, record: Record, homes: dict[str, str], ended_ms: float
) -> Iterator[tuple[str, str]]:
    placement = Placement(record)
    states = States(record.journal, placement)
    yield from placement.problems
    yield from states.problems
    yield from replies.check(record.operations, homes)
    yield from order.check_linearizable(record.operations, placement, states)
    yield from order.check_times(record.journal, placement, ended_ms)
    yield from ending.check_held(name, record.held, placement, states)
    yield from ending.check_streams(record)
