"""One run of the fault suite, from an empty cluster to the verdict."""

import time
from collections import Counter
from collections.abc import Callable

import msgspec

from grainmesh_api.errors import Error
from grainmesh_bench.faults import checker
from grainmesh_bench.faults.history import History, Violated, Violation, now_ms
from grainmesh_bench.faults.load.clients import Clients
from grainmesh_bench.faults.nemesis import Nemesis
from grainmesh_bench.faults.rig.cluster import RiggedCluster

HISTORY_FILE = "history.json"

_MAX_LISTED = 50


class Report(msgspec.Struct):
    seed: int
    seconds: float
    faults: dict[str, int]  # by kind
    missed: dict[str, int]  # dealt without effect, and not among the faults
    operations: dict[str, int]  # by kind
    outcomes: dict[str, int]
    errors: dict[str, int]  # by reason
    fleet_calls: dict[str, int]  # about ballots and tasks, by kind; not among the operations
    changes: int  # in the journals
    violation_count: int
    violations: list[Violation]  # the first of them
    kept: str | None  # the cluster's folder, with its logs and the history, after a violation


def run(
    seed: int, faults: int, operations: int, say: Callable[[str], object]
) -> tuple[Report, History]:
    """Goes on until there have been at least so many faults and operations."""
    started = time.monotonic()
    violations: list[Violation] = []
    with RiggedCluster() as cluster:
        with (cluster.folder / "faults.log").open("w", buffering=1) as log:

            def note(line: str) -> None:
                print(f"{now_ms():.0f} {line}", file=log)
                say(f"{time.monotonic() - started:6.1f} s  {line}")

            note(f"starting a cluster in {cluster.folder}")
            cluster.up()
            nemesis = Nemesis(cluster, seed, note)
            with Clients(cluster, seed) as clients:
                try:
                    while clients.operations() < operations or nemesis.dealt.total() < faults:
                        nemesis.deal()
                except Violated as error:
                    violations.append(error.violation)
                violations += nemesis.violations
                history = clients.rest()
                note("checking the history")
                try:
                    clients.complete(history)
                except Error as error:
                    violations.append(Violation("did not heal", "the last reads", str(error)))
                else:
                    violations += checker.check(history)
        if violations:
            cluster.keep = True
            (cluster.folder / HISTORY_FILE).write_bytes(msgspec.json.encode(history))
    calls = [op for record in history.namespaces.values() for op in record.operations]
    return Report(
        seed=seed,
        seconds=round(time.monotonic() - started, 1),
        faults=dict(sorted(nemesis.dealt.items())),
        missed=dict(nemesis.missed),
        operations=dict(Counter[str](op.kind for op in calls).most_common()),
        outcomes=dict(Counter[str](op.outcome for op in calls).most_common()),
        errors=dict(Counter(op.reason for op in calls if op.reason).most_common()),
        fleet_calls=dict(Counter[str](c.kind for f in history.fleets.values() for c in f.calls)),
        changes=sum(len(record.journal) for record in history.namespaces.values()),
        violation_count=len(violations),
        violations=violations[:_MAX_LISTED],
        kept=str(cluster.folder) if violations else None,
    ), history
