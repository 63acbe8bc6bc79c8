"""Follows each task's versions, and finds one holder at a time."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from grainmesh_bench.faults.fleet_history import ENDS, Call, Fleet, Version

Problems = Iterator[tuple[str, str]]


def check(fleet: Fleet) -> Problems:
    makers = {call.token: call for call in fleet.calls}
    histories: dict[str, list[Version]] = defaultdict(list)
    for grain in fleet.grains:
        if isinstance(grain, Version):
            histories[grain.task].append(grain)
    claims: dict[str, Call] = {}
    renewals: dict[str, list[Call]] = defaultdict(list)
    for call in fleet.calls:
        if call.kind == "claim" and call.hash and claims.setdefault(call.hash, call) is not call:
            yield "two holders", f"one version for {claims[call.hash]} and {call}"
        if call.kind == "renew" and call.outcome != "failed":
            renewals[call.target].append(call)
    for versions in histories.values():
        if sum(version.status == "completed" for version in versions) > 1:
            yield "two completions", str(versions)
        for version, after in zip_longest(versions, versions[1:]):
            yield from _check_step(version, after, makers)
            if version.status == "in_progress" and (claim := makers.get(version.token)):
                if claim.target not in ("", versions[0].hash):
                    yield "wrong reply", f"{claim} got another task: {version}"
                yield from _check_lease(version, after, claim, renewals[version.hash])


def _check_step(version: Version, after: Version | None, makers: dict[str, Call]) -> Problems:
    if version.superseded_by != (after.hash if after else None):
        yield "two winners", f"{version} is followed by {after}"
    if after is None:
        return
    maker = makers.get(after.token)
    if after.status == "in_progress":
        if version.status != "pending":
            rule = "two holders" if version.status == "in_progress" else "illegal move"
            yield rule, f"{after} follows {version}"
    elif version.status != "in_progress" or after.status != (
        ENDS.get(maker.kind) if maker else "pending"
    ):
        yield "illegal move", f"{after} follows {version}, by {maker}"
    elif maker and maker.target != version.hash:
        yield "two holders", f"{maker} ended another's claim, {version}"


def _check_lease(
    version: Version, after: Version | None, claim: Call, renewals: list[Call]
) -> Problems:
    """All of a claim's leases are equally long, so a renewal's reply tells when it was logged."""
    until_ms = version.time_ms + claim.span_ms
    if claim.hash == version.hash and claim.until_ms != until_ms:
        yield "wrong reply", f"the lease of {version} is not that of {claim}"
    if after is None:
        yield "endless lease", f"{version} is still held"
        return
    granted = sorted((call for call in renewals if call.outcome == "ok"), key=lambda c: c.until_ms)
    # A renewal whose fate is unknown may have added up to one lease more.
    slack_ms = (len(renewals) - len(granted)) * claim.span_ms
    for renewal in granted:
        logged_ms = renewal.until_ms - claim.span_ms
        if renewal.hash != version.hash or logged_ms > after.time_ms:
            yield "two holders", f"{renewal} was granted after {after}"
        elif logged_ms >= until_ms + slack_ms:
            yield "outlived lease", f"{renewal} was granted, though the lease ended at {until_ms}"
        until_ms = max(until_ms, renewal.until_ms)
    if not after.token and after.time_ms < until_ms:
        yield "two holders", f"{version} was held until {until_ms}, yet is followed by {after}"
    if after.token and after.status != "in_progress" and after.time_ms >= until_ms + slack_ms:
        yield "outlived lease", f"the lease of {version} ended at {until_ms}, before {after}"
