"""Ballots. The proposal is an Event, each vote an Observation, and the outcome a Consensus."""

from typing import Any

import msgspec

from grainmesh_api import fleet
from grainmesh_api.errors import Conflict, Denied, Error, InvalidArgument, NotFound
from grainmesh_api.fleet import Ballot, CarriedWrite
from grainmesh_api.payload import Payload
from grainmesh_api.status import OF_ONE_COPY
from grainmesh_node.rules import authority, changes, fields, links, policies, versions
from grainmesh_node.rules.fields import KEY
from grainmesh_node.rules.links import Held
from grainmesh_node.state import timers
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import indexes, keys, records
from grainmesh_node.storage.namespace import NamespaceKeys
from grainmesh_node.storage.records import Seal, Tally

_WHOSE = ("subject", "object", "user_id", "subject_did", "processing_basis")


def tally_of(space: NamespaceKeys, ballot: bytes) -> Tally:
    value = space.get(space.prefix + keys.BALLOT + ballot)
    if value is None:
        raise NotFound(f"the namespace {space.name!r} has no ballot {ballot.hex()}")
    return records.decode_tally(value)


def summary(ballot: bytes, tally: Tally) -> Ballot:
    return Ballot(
        ballot.hex(),
        "open" if not tally.outcome else "passed" if tally.passed else "failed",
        tally.threshold,
        tally.voter_count,
        [vote.hex() for _, agrees, vote in tally.votes if agrees],
        [vote.hex() for _, agrees, vote in tally.votes if not agrees],
        tally.deadline,
        tally.outcome.hex() if tally.outcome else None,
        tally.written.hex() if tally.written else None,
        tally.refusal,
    )


def list_stem(space: NamespaceKeys, decided: bool) -> bytes:
    return space.prefix + keys.BALLOT_LIST + bytes([decided])


def _save(txn: Transaction, ballot: bytes, tally: Tally) -> None:
    txn.writes[txn.prefix + keys.BALLOT + ballot] = records.encode(tally)


def _list(txn: Transaction, tally: Tally, decided: bool, ballot: bytes | None) -> None:
    place = (indexes.LAST_SEQ - tally.seq).to_bytes(keys.SEQ_BYTES)
    txn.writes[list_stem(txn, decided) + place] = ballot


def discard(txn: Transaction, ballot: bytes) -> None:
    if txn.get(key := txn.prefix + keys.BALLOT + ballot):
        tally = tally_of(txn, ballot)
        _list(txn, tally, bool(tally.outcome), None)
        txn.writes[key] = None


def open_ballot(txn: Transaction, call: fleet.OpenBallot) -> Ballot:
    deadline = txn.time_ms + call.duration_ms if call.duration_ms else call.deadline
    if deadline is not None and deadline <= txn.time_ms:
        raise InvalidArgument("has passed; it is a time in epoch milliseconds", field="deadline")
    if call.about:
        changes.visible(txn, bytes.fromhex(call.about))
    # The opener answers for the write, so its rehearsal is what checks their token.
    write = call.write
    if (
        write
        and write.kind == "supersede"
        and (old := links.find(txn, bytes.fromhex(write.hash or "")))
    ):
        write.fields = dict(authority.signed(txn, old, write.fields))
    threshold = call.threshold or len(call.voters) // 2 + 1
    terms = {
        "voters": call.voters,
        "threshold": threshold,
        "deadline": deadline,
        "claim": call.claim if type(call.claim) is dict else None,
        "about": call.about,
        "write": _plain(call.write) if call.write else None,
    }
    proposal = {
        **(_rehearse(txn, call.write, call.voters, threshold) if call.write else {}),
        "relation": "grainmesh:proposes",
        "content": call.claim if type(call.claim) is str else "A ballot",
        "context": {"in_words": type(call.claim) is str}
        | {name: value for name, value in terms.items() if value is not None},
        "related_to": [{"hash": call.about}] if call.about else None,
        "author_did": txn.actor or None,
    }
    ballot = versions.record(txn, "event", proposal, Seal.BALLOT)
    seq, record = txn.require(ballot)
    fleet.check_proposal_size(len(record.blob), "write" if call.write else "claim")
    tally = Tally(seq, threshold, len(call.voters), deadline)
    _save(txn, ballot, tally)
    _list(txn, tally, False, ballot)
    if deadline:
        timers.start(txn, deadline, timers.Kind.BALLOT, ballot)
    return summary(ballot, tally)


def _plain(write: CarriedWrite) -> dict[str, Any]:
    return {name: value for name, value in msgspec.structs.asdict(write).items() if value}


def _rehearse(
    txn: Transaction, write: CarriedWrite, voters: list[str], threshold: int
) -> dict[str, Any]:
    """Refuses a write that could never happen, and tells whose data it holds."""
    try:
        with txn.undone_on_error(always=True):
            written = links.find(txn, _carry_out(txn, write, voters))
    except Error as error:
        raise error.within("write") from None
    target = links.find(txn, bytes.fromhex(write.hash or ""))
    for policy in policies.binding(txn, txn.state, target) if target else ():
        if policy.mode_at(txn.time_ms) == "quorum" and threshold < policy.threshold:
            cause = f"must be at least {policy.threshold:,}, as the grain's policy demands"
            raise InvalidArgument(cause, field="threshold")
    return _whose(written.payload) if written and write.fields else {}


def _whose(payload: Payload) -> dict[str, Any]:
    """A grain that quotes another takes these from it, and so is erased or hidden with it."""
    found: dict[str, Any] = {name: fields.text(payload, name) for name in _WHOSE}
    policy = policies.declared(b"", payload)
    if policy and policy.terms.get("mode") == "consent_cascade":
        found["invalidation_policy"] = {"mode": "consent_cascade"}
    return found


def _carry_out(txn: Transaction, write: CarriedWrite, approvers: list[str]) -> bytes:
    """The authority is that of those who agreed, and not of whoever cast the last vote."""
    actor, txn.actor, txn.approvers = txn.actor, "", approvers
    try:
        if write.kind == "add":
            return changes.add_fields(txn, write.type or "", write.fields)
        address = bytes.fromhex(write.hash or "")
        if write.kind == "supersede":
            return changes.supersede(txn, changes.visible(txn, address), write.fields)
        if write.kind == "forget":
            changes.forget(txn, links.require(txn, address), "a ballot decided it")
        else:
            status = write.status or ""
            changes.verify(txn, changes.visible(txn, address), status, "a ballot decided it")
        return address
    finally:
        txn.actor, txn.approvers = actor, ()


def vote(txn: Transaction, call: fleet.CastVote) -> Ballot:
    voter, ballot = changes.act_as(txn, call.voter, "voter"), bytes.fromhex(call.ballot)
    tally, proposal = tally_of(txn, ballot), links.find(txn, ballot)
    if tally.outcome or not proposal or (tally.deadline and tally.deadline <= txn.time_ms):
        outcome = {"outcome": tally.outcome.hex()} if tally.outcome else {}
        raise Conflict("the ballot is closed", reason="ERR_BALLOT_CLOSED", metadata=outcome)
    voters = proposal.payload[KEY["context"]]["voters"]
    if voter not in voters:
        raise Denied("is not one of the ballot's voters", reason="ERR_NOT_A_VOTER", field="voter")
    place = voters.index(voter)
    if any(place == cast[0] for cast in tally.votes):
        raise Conflict("has voted already", reason="ERR_ALREADY_VOTED", field="voter")
    cast = {
        "observer_id": voter,
        "observer_type": "grainmesh:voter",
        "subject": voter,
        "relation": "mg:agrees_with" if call.agree else "grainmesh:disagrees_with",
        "derived_from": [call.ballot],
        "context": {"reason": call.reason} if call.reason else None,
    }
    tally.votes.append((place, call.agree, versions.record(txn, "observation", cast, Seal.BALLOT)))
    agreeing = sum(agrees for _, agrees, _ in tally.votes)
    tally.passed = agreeing >= tally.threshold
    if tally.passed:
        _decide(txn, ballot, tally, proposal, "threshold")
    elif agreeing + tally.voter_count - len(tally.votes) < tally.threshold:
        _decide(txn, ballot, tally, proposal, "out_of_reach")
    _save(txn, ballot, tally)
    return summary(ballot, tally)


def close(txn: Transaction, timer: timers.Timer) -> None:
    """At its deadline, or because its proposal was erased."""
    ballot = timer.about
    if txn.get(txn.prefix + keys.BALLOT + ballot) and not (tally := tally_of(txn, ballot)).outcome:
        proposal = links.find(txn, ballot)
        _decide(txn, ballot, tally, proposal, "deadline" if proposal else "erased")
        _save(txn, ballot, tally)


def _decide(txn: Transaction, ballot: bytes, tally: Tally, proposal: Held | None, why: str) -> None:
    payload = proposal.payload if proposal else {}
    terms = payload.get(KEY["context"], {})
    votes = [(terms["voters"][place], agrees) for place, agrees, _ in tally.votes if terms]
    if tally.passed and "write" in terms:
        try:
            with txn.undone_on_error(), authority.of_the_store(txn):
                approvers = [voter for voter, agrees in votes if agrees]
                tally.written = _carry_out(txn, CarriedWrite(**terms["write"]), approvers)
        except Error as error:
            if error.reason in OF_ONE_COPY:
                raise
            tally.refusal = error.reason
    shown, claim = summary(ballot, tally), _claim_of(payload) if proposal else None
    context = {
        "ballot": shown.id,
        "outcome": "passed" if tally.passed else "failed",
        "decided_by": why,
        "claim": None if tally.passed else claim,
        "about": terms.get("about"),
        "written": shown.written,
        "refusal": tally.refusal,
    }
    consensus = _whose(payload) | {
        "participating_observers": [voter for voter, _ in votes],
        "threshold": tally.threshold,
        "agreement_count": len(shown.agreeing),
        "dissent_count": len(shown.dissenting),
        "dissent_grains": shown.dissenting or None,
        "agreed_content": claim if tally.passed else None,
        "derived_from": [shown.id, *shown.agreeing],
        "context": {name: value for name, value in context.items() if value is not None},
    }
    tally.outcome = versions.record(txn, "consensus", consensus, Seal.TALLY)
    _list(txn, tally, False, None)
    _list(txn, tally, True, ballot)
    if tally.deadline:
        timers.cancel(txn, tally.deadline, timers.Kind.BALLOT, ballot)


def _claim_of(proposal: Payload) -> Any:
    terms = proposal[KEY["context"]]
    if terms["in_words"]:
        return proposal["content"]
    if "write" in terms and "claim" not in terms:
        return {"write": terms["write"]}
    return terms.get("claim") or {"hash": terms["about"]}
