"""A short run of the fault suite on real processes, and wrongs planted in what it recorded."""

import itertools
from typing import get_args
from unittest.mock import patch

import msgspec
import pytest

from grainmesh_bench.faults import checker, nemesis, suite
from grainmesh_bench.faults.fleet_history import Carried, Consensus, Kind, Version
from grainmesh_bench.faults.history import History, Sighting
from grainmesh_bench.faults.load import clients

# The run is part of whichever test comes first.
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def run():
    # Half the workers make enough operations and conflicts, and leave CPU for other tests.
    with patch.object(clients, "_WORKERS_A_NAMESPACE", 4):
        return suite.run(seed=1, faults=len(nemesis.FAULTS), operations=2_000, say=print)


@pytest.fixture
def history(run):
    """A copy, to plant things in."""
    return msgspec.json.decode(msgspec.json.encode(run[1]), type=History)


def acknowledged(record, kind):
    return [op for op in record.operations if (op.kind, op.outcome) == (kind, "ok")]


def test_every_kind_of_fault_breaks_no_guarantee(run):
    report, _ = run
    assert report.violations == [], f"the cluster and its history are in {report.kept}"
    assert report.faults.keys() == nemesis.FAULTS.keys()
    assert report.outcomes.keys() == {"ok", "failed", "unknown"}
    assert report.outcomes["ok"] > 1_000
    assert report.errors["ERR_CONFLICT"] > 10


def test_ballots_and_leases_ended_in_every_way(run):
    report, history = run
    grains = [grain for fleet in history.fleets.values() for grain in fleet.grains]
    assert report.fleet_calls.keys() == set(get_args(Kind))
    decisions = {grain.decided_by for grain in grains if isinstance(grain, Consensus)}
    assert decisions == {"threshold", "out_of_reach", "deadline"}
    assert any(isinstance(grain, Carried) for grain in grains)
    assert any(isinstance(grain, Version) and not grain.token for grain in grains)


def test_a_second_outcome_and_a_short_lease_planted_in_the_recording_are_caught(history):
    grains = next(iter(history.fleets.values())).grains
    grains.append(next(grain for grain in grains if isinstance(grain, Consensus)))
    at = next(i for i, grain in enumerate(grains) if isinstance(grain, Version) and not grain.token)
    grains[at] = msgspec.structs.replace(grains[at], time_ms=0)
    assert {found.rule for found in checker.check(history)} == {"two outcomes", "two holders"}


def test_a_stale_read_planted_in_the_recording_is_caught(history):
    record = next(iter(history.namespaces.values()))
    won_at = {op.target: op.completed_ms for op in acknowledged(record, "supersede")}
    read = acknowledged(record, "get")[-1]
    read.target = max((t for t in won_at if won_at[t] < read.invoked_ms), key=won_at.get)
    read.seen = (Sighting(read.target, True, record.held[read.target].superseded_by),)
    assert checker.check(history) == []
    read.seen = (Sighting(read.target, True, None),)
    [violation] = checker.check(history)
    assert violation.rule == "stale read"
    assert read.target in violation.evidence


def test_a_lost_write_planted_in_the_recording_is_caught(history):
    record = next(iter(history.namespaces.values()))
    singles = (op.hashes[0] for op in acknowledged(record, "add") if len(op.hashes) == 1)
    lost = [address for address in singles if address in record.held][-1]
    # As a store would lose it: without a trace, so that all it says of itself agrees.
    del record.held[lost]
    record.journal = [change for change in record.journal if change.hash != lost]
    record.streams = dict.fromkeys(record.streams, record.journal)
    [violation] = [v for v in checker.check(history) if v.rule == "lost write"]
    assert lost in violation.evidence


def test_a_seed_decides_the_order_of_the_faults():
    first, again, other = (list(itertools.islice(nemesis.rounds(s), 60)) for s in (1, 1, 2))
    assert first == again != other
    assert any(len(kinds) == 2 for kinds in first)
