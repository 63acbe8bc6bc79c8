"""Holds the journal's order, and its times, against real time."""

from collections.abc import Iterator
from itertools import pairwise

from grainmesh_bench.faults.calls import Attempt
from grainmesh_bench.faults.checker.placement import Placement
from grainmesh_bench.faults.checker.replies import claim_of
from grainmesh_bench.faults.checker.states import States
from grainmesh_bench.faults.history import Change, Operation

# A cell lets a clock be 2 s off, and learns its peers' clocks from replies up to 1.5 s old.
_TOLERANCE_MS = 4000


def check_linearizable(
    operations: list[Operation], placement: Placement, states: States
) -> Iterator[tuple[str, str]]:
    """Goes through time with a floor: the furthest position that a completed call has seen.

    A call that starts later must take effect at or above it. Each read takes the lowest position
    that explains it, which leaves most room for the rest, so the check is exact.
    """
    commits = {id(commit.operation): commit for commit in placement.commits}
    events = [(op.invoked_ms, False, op) for op in operations]
    events += [(op.completed_ms, True, op) for op in operations if op.outcome != "unknown"]
    floor, witness = 0, None
    reached: dict[int, int] = {}
    for _, completes, op in sorted(events, key=lambda event: event[:2]):
        if completes:
            if (position := reached.pop(id(op), 0)) > floor:
                floor, witness = position, op
        elif commit := commits.get(id(op)):
            reached[id(op)] = commit.end
            if commit.start < floor:
                evidence = f"{op} is change {commit.start}, yet {floor} changes were there before"
                yield "misordered write", f"{evidence} it began, as seen by {witness}"
        elif claim := claim_of(op):
            if (lowest := states.earliest(*claim, floor)) is not None:
                reached[id(op)] = lowest
                continue
            ever = states.earliest(*claim, 0) is not None
            evidence = f"{op} began after {witness} had seen {floor} changes, and the answer then"
            truth = states.answer_at(claim[0], floor)
            yield "stale read" if ever else "impossible read", f"{evidence} was {truth}"


def check_times(
    journal: list[Change], placement: Placement, ended_ms: float
) -> Iterator[tuple[str, str]]:
    for before, after in pairwise(journal):
        if after.time_ms < before.time_ms:
            yield "time ran backwards", f"{after} follows {before}"
    for write, start, _ in placement.commits:
        if not is_timely(write, logged_ms := journal[start].time_ms, ended_ms):
            yield "time jumped", f"{write} was logged at {logged_ms}"


def is_timely(write: Attempt, logged_ms: int, ended_ms: float) -> bool:
    latest_ms = write.completed_ms if write.outcome == "ok" else ended_ms
    return write.invoked_ms - _TOLERANCE_MS <= logged_ms <= latest_ms + _TOLERANCE_MS
