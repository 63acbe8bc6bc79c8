"""What votes, action moves and claims cost beside an add, and finding a failure among many."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import grainmesh
from grainmesh import ActionRecord, Client
from grainmesh_bench.scale.figures import Figure
from grainmesh_bench.scale.processes import scratch_folder
from grainmesh_bench.scratch import REPLICAS, ScratchCluster
from grainmesh_bench.trials import Plan, Trial, in_turns
from grainmesh_bench.workload import Workload
from grainmesh_router.local import layout as layouts

WRITE_RISE = 2
LOOKUP_RISE = 1.5

_ADD, _VOTE, _MOVE = "add", "vote", "action move"
_VOTERS = ["did:key:a", "did:key:b", "did:key:c"]
_BATCH = 1_000
# Each resource, by the place of its last failure among the actions.
_BURIED, _NEVER, _OFTEN = "failed long ago", "never failed", "fails often"
_OTHER_RESOURCES = 20


def _round_of_writes(db: Client, workload: Workload) -> dict[str, Trial]:
    def has(address: str, **wanted: Any) -> bool:
        return wanted.items() <= db.get(address).fields.items()

    belief = {"subject": "svc/api", "relation": "needs", "object": workload.text(3)}
    reason, why = workload.text(3), db.add("event", {"content": workload.text(8)})
    fresh, ripe = (db.ballots.open(workload.text(3), voters=_VOTERS) for _ in range(2))
    db.ballots.vote(ripe, agree=True, voter=_VOTERS[0])
    plan = partial(db.actions.plan, "deploy", resource="svc/api", because=[why])
    planned, task = plan(), db.tasks.create(workload.text(3))
    vote = partial(db.ballots.vote, agree=True, voter=_VOTERS[1], reason=reason)
    return {
        _ADD: Trial(partial(db.add, "belief", belief), lambda new: has(new, **belief)),
        _VOTE: Trial(
            partial(vote, fresh),
            lambda ballot: not ballot.outcome and has(ballot.agreeing[0], observer_id=_VOTERS[1]),
        ),
        _MOVE: Trial(
            partial(db.actions.move, planned, "executing"),
            lambda new: has(new, action_status="executing", derived_from=[planned]),
        ),
        "deciding vote": Trial(
            partial(vote, ripe),
            lambda ballot: ballot.passed and has(ballot.outcome, agreement_count=2),
        ),
        "action plan": Trial(plan, lambda new: has(new, action_status="planned")),
        "task claim": Trial(
            partial(db.tasks.claim, agent=_VOTERS[0]),
            lambda claim: claim and has(claim.hash, task_status="in_progress", derived_from=[task]),
        ),
    }


def _writes(where: str, db: Client, plan: Plan) -> Iterator[Figure]:
    timed = in_turns(partial(_round_of_writes, db, Workload(plan.seed, 0)), plan.rounds, plan.seed)
    for name, latency in timed.items():
        yield Figure(f"{where}: {name}, p50", latency.p50_ms, "ms")
        yield Figure(f"{where}: {name}, p99", latency.p99_ms, "ms")
        if name != _ADD:
            target = WRITE_RISE if name in (_VOTE, _MOVE) else None
            rise = latency.p50_ms / timed[_ADD].p50_ms
            yield Figure(f"{where}: {name} against an add", rise, "times", under=target)


def _fail(db: Client, resource: str) -> list[str]:
    """A whole record that ends in failure: its address, and that of its reason."""
    why = db.add("reasoning", {"conclusion": "it worked in staging"})
    planned = db.actions.plan("deploy", resource=resource, because=[why])
    return [db.actions.move(db.actions.move(planned, "executing"), "failed"), why]


def _filler(number: int) -> dict[str, Any]:
    """A search by the resource alone meets a quarter of the actions, and by status half."""
    unfailed = ("planned", "executing", "blocked", "confirmed")[number // 4 % 4]
    resource, status = (
        (_BURIED, unfailed),
        (_NEVER, unfailed),
        (_OFTEN, "failed"),
        (f"svc/{number // 4 % _OTHER_RESOURCES}", "failed"),
    )[number % 4]
    fields = {"tool_name": "deploy", "resource": resource, "action_status": status}
    return {"grain_type": "action", "fields": fields | {"input": {"number": number}}}


def _load_actions(db: Client, actions: int) -> dict[str, list[str]]:
    """The right answer for each resource. The bulk is added in batches, as last versions."""
    answers = {_BURIED: _fail(db, _BURIED), _NEVER: []}
    bulk = range(actions - 2)
    for start in bulk[::_BATCH]:
        db.add_batch([_filler(number) for number in bulk[start : start + _BATCH]])
    answers[_OFTEN] = _fail(db, _OFTEN)
    if (stored := db.count(type="action")) != actions:
        raise grainmesh.Error(f"the store has {stored:,} actions, and {actions:,} were written")
    return answers


def _lookup(db: Client, resource: str, expected: list[str]) -> Trial:
    def is_right(record: ActionRecord | None) -> bool:
        found = [record.grain, *record.because] if record else []
        return [grain.hash for grain in found] == expected

    return Trial(partial(db.actions.explain, resource=resource, status="failed"), is_right)


def _lookups(scratch: Path, plan: Plan) -> Iterator[Figure]:
    def name_of(resource: str, what: str) -> str:
        return f"last failed action, on a resource that {resource}: {what}"

    with _embedded(scratch / "small") as small, _embedded(scratch / "large") as large:
        trials = {
            name_of(resource, f"p50 at {size:,}"): _lookup(db, resource, expected)
            for size, db in ((plan.small, small), (plan.large, large))
            for resource, expected in _load_actions(db, size).items()
        }
        timed = in_turns(lambda: trials, plan.rounds, plan.seed)
    for resource in (_BURIED, _NEVER, _OFTEN):
        names = [name_of(resource, f"p50 at {size:,}") for size in (plan.small, plan.large)]
        yield from (Figure(name, timed[name].p50_ms, "ms") for name in names)
        before, after = (timed[name].p50_ms for name in names)
        yield Figure(name_of(resource, "rise"), after / before, "times", under=LOOKUP_RISE)


def _embedded(folder: Path) -> Client:
    return grainmesh.open(folder, embedder="none")


@contextmanager
def _cluster() -> Iterator[Client]:
    with ScratchCluster(layouts.new_layout(1, REPLICAS)) as cluster:
        cluster.up()
        with grainmesh.connect(cluster.address) as db:
            yield db


def run(plan: Plan, parts: Collection[str], parent: Path | None) -> Iterator[Figure]:
    with scratch_folder(parent) as scratch:
        if "embedded" in parts:
            with _embedded(scratch / "writes") as db:
                yield from _writes("embedded", db, plan)
        if "cluster" in parts:
            with _cluster() as db:
                yield from _writes("cluster", db, plan)
        if "lookup" in parts:
            yield from _lookups(scratch, plan)
