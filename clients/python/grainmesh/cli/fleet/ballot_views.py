"""Ballots as tables for people, and as JSON."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from grainmesh import Ballot, Grain
from grainmesh.cli import tables
from grainmesh.cli.text import say
from grainmesh.cli.times import time_text
from grainmesh_api import documents


def document(ballot: Ballot) -> dict[str, Any]:
    return asdict(ballot) | {"proposal": ballot.proposal and documents.of_grain(ballot.proposal)}


def _standing(ballot: Ballot) -> dict[str, Any]:
    votes = f"{len(ballot.agreeing):,} yes, {len(ballot.dissenting):,} no"
    return {
        "state": ballot.state,
        "votes": f"{votes}; it takes {ballot.threshold:,} of {ballot.voter_count:,}",
        "deadline": ballot.deadline and time_text(ballot.deadline),
        "consensus": ballot.outcome,
        "written": ballot.written,
        "write refused": ballot.refusal,
    }


def _proposed(ballot: Ballot) -> dict[str, Any]:
    if ballot.proposal is None:
        return {"claim": "(erased or hidden)"}
    fields = ballot.proposal.fields
    terms = fields["context"]
    claim = fields["content"] if terms["in_words"] else terms.get("claim")
    return {"claim": claim, "about": terms.get("about"), "carries": terms.get("write")}


def _given(rows: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in rows.items() if value]


def show_standing(ballot: Ballot) -> None:
    tables.show_pairs(_given(_standing(ballot)))


def show_ballot(ballot: Ballot, votes: Sequence[Grain | None]) -> None:
    """`votes` are the grains of those who agree, and then of those who dissent."""
    voters = ballot.proposal.fields["context"]["voters"] if ballot.proposal else []
    rows = {"ballot": ballot.id, **_proposed(ballot), "voters": ", ".join(voters)}
    tables.show_pairs(_given(rows | _standing(ballot)))
    answers = ["yes"] * len(ballot.agreeing) + ["no"] * len(ballot.dissenting)
    if votes:
        say("")
        cast = ((answer, *_voiced(vote)) for answer, vote in zip(answers, votes, strict=True))
        tables.show_rows(("vote", "voter", "reason"), cast)


def _voiced(vote: Grain | None) -> tuple[str, str]:
    if vote is None:
        return "(erased)", ""
    return vote.fields["observer_id"], vote.fields.get("context", {}).get("reason", "")


def show_list(ballots: Sequence[Ballot]) -> None:
    def entry(ballot: Ballot) -> tuple[str, tables.Summary]:
        standing = dict(_given(_standing(ballot)))
        name, what = _given(_proposed(ballot))[0]
        said = tables.shown(name, what) if name == "claim" else f"{name} {tables.shown(name, what)}"
        return standing.pop("state"), tables.Summary(said, standing, ballot.id)

    tables.show_summaries(("state", "ballot"), map(entry, ballots))
