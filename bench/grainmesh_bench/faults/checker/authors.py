"""Ties the grains of ballots and tasks to the calls that made them, one to one."""

from collections import defaultdict
from collections.abc import Iterator

from grainmesh_bench.faults.checker.order import is_timely
from grainmesh_bench.faults.fleet_history import Call, Fleet, Kind, Proposal, Version, Vote

CLOSED, VOTED = "ERR_BALLOT_CLOSED", "ERR_ALREADY_VOTED"

_REFUSALS: dict[Kind, tuple[str, ...]] = {
    "vote": (CLOSED, VOTED),
    "claim": ("ERR_TAKEN", "ERR_ILLEGAL_MOVE"),
    **dict.fromkeys(("renew", "release", "complete"), ("ERR_LEASE_LOST",)),
}


def check(fleet: Fleet, ended_ms: float) -> Iterator[tuple[str, str]]:
    made: dict[str, list[Proposal | Vote | Version]] = defaultdict(list)
    for grain in fleet.grains:
        if isinstance(grain, Proposal | Vote | Version) and grain.token:
            made[grain.token].append(grain)
    for call in fleet.calls:
        grains = made.pop(call.token, [])
        if call.outcome == "failed" and call.reason not in _REFUSALS.get(call.kind, ()):
            yield "wrong reply", f"nothing warrants the refusal of {call}"
        if len(grains) > 1:
            yield "doubled write", f"{call} made {grains}"
        elif not grains:
            if _made_a_grain(call):
                yield "lost write", f"the namespace has nothing of {call}"
        elif call.outcome != "unknown" and not _made_a_grain(call):
            yield "refused write", f"{call} made {grains}"
        elif not _is_as_asked(grains[0], call):
            yield "wrong reply", f"{call} made {grains}"
        elif not is_timely(call, grains[0].time_ms, ended_ms):
            yield "time jumped", f"{call} made {grains}"
    for grains in made.values():
        yield "phantom write", f"no call accounts for {grains}"


def _made_a_grain(call: Call) -> bool:
    """By its reply. A claim that found no task names none."""
    return bool(call.hash) and call.kind not in ("tally", "renew")


def _is_as_asked(grain: Proposal | Vote | Version, call: Call) -> bool:
    if isinstance(grain, Vote):
        return (grain.ballot, grain.voter, grain.agrees) == (call.target, call.actor, call.agrees)
    return call.hash in ("", grain.hash)
