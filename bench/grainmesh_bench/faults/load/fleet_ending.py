"""Reads how a namespace's ballots and tasks ended, and turns their grains into history."""

from contextlib import suppress

from grainmesh import Client, Grain
from grainmesh_api.fleet import Ballot
from grainmesh_bench.faults.fleet_history import (
    Carried,
    Consensus,
    Proposal,
    Standing,
    Stored,
    Version,
    Vote,
)
from grainmesh_bench.faults.history import Change
from grainmesh_bench.scratch import TimedOut, wait_for

CARRIED_TYPE = "state"

_TIMERS_FIRE_S = 20.0


def standing_of(ballot: Ballot) -> Standing:
    votes = tuple(ballot.agreeing), tuple(ballot.dissenting)
    return Standing(ballot.state, ballot.deadline, *votes, ballot.outcome, ballot.written)


def await_timers(db: Client, namespace: str) -> None:
    """Only reads, so it takes the cell's own ticks to end the last ballots and leases."""

    def have_fired() -> bool:
        held = db.count(type="goal", where={"task_status": "in_progress"}, namespace=namespace)
        return not held and not any(b.deadline for b in db.ballots.list(namespace=namespace))

    with suppress(TimedOut):  # the checker reports what is overdue
        wait_for("deadlines and leases", have_fired, _TIMERS_FIRE_S)


def read_ballots(db: Client, namespace: str) -> dict[str, Standing]:
    lists = (db.ballots.list(decided=decided, namespace=namespace) for decided in (False, True))
    return {ballot.id: standing_of(ballot) for listed in lists for ballot in listed}


def read_grains(db: Client, namespace: str, journal: list[Change]) -> list[Stored]:
    """One that the journal or the store lacks is left out, and so is missed by the checker."""
    held = {
        g.hash: g for g in db.scan(include_superseded=True, page_size=1000, namespace=namespace)
    }
    added = (change for change in journal if change.kind == "added" and change.hash in held)
    return [_stored_of(held[change.hash], change.time_ms) for change in added]


def _stored_of(grain: Grain, time_ms: int) -> Stored:
    address, fields = grain.hash, grain.fields
    context = fields.get("context", {})
    match grain.type:
        case "event":
            return Proposal(address, time_ms, fields["content"])
        case "observation":
            ballot, agrees = fields["derived_from"][0], fields["relation"] == "mg:agrees_with"
            return Vote(address, time_ms, context["reason"], ballot, fields["subject"], agrees)
        case "consensus":
            return Consensus(
                address,
                time_ms,
                context["ballot"],
                grain.tallied,
                context["outcome"],
                context["decided_by"],
                tuple(fields.get("participating_observers", ())),
                fields["threshold"],
                (fields["agreement_count"], fields["dissent_count"]),
                tuple(fields["derived_from"][1:]),
                tuple(fields.get("dissent_grains", ())),
                context.get("written"),
            )
        case "goal":
            task, status = fields["description"], fields["task_status"]
            maker = "assigned_agent" if status == "in_progress" else "state_reason"
            token = fields.get(maker, "") if "derived_from" in fields else task
            return Version(address, time_ms, task, status, token, grain.superseded_by)
    return Carried(address, time_ms, context["token"])
