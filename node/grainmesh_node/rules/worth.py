"""Counts outcomes and uses, and keeps a namespace's settings for decay."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from grainmesh_api import primitive_calls
from grainmesh_api.calls import Use
from grainmesh_api.codec import payload_of
from grainmesh_api.payload import Payload
from grainmesh_api.primitives import ALIASES, MARK, Primitive, primitive_of
from grainmesh_api.schema import type_of
from grainmesh_node.rules import fields, links
from grainmesh_node.rules.links import Held
from grainmesh_node.state import commands
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import journal, usage
from grainmesh_node.storage.records import encode
from grainmesh_node.storage.usage import Usage

# These are searched, but a grain makes the same claim whatever they hold.
_ASIDE = (ALIASES, "decision_rationale", fields.KEY["state_reason"])
_MARK_KEY = MARK.encode()
_ENDS = {"confirmed": True, "failed": False}


def _store(txn: Transaction, seq: int, new: Usage) -> None:
    txn.writes[usage.key_of(txn, seq)] = encode(new)
    txn.state.has_usage = True


def put(txn: Transaction, seq: int, new: Usage) -> None:
    _store(txn, seq, new)
    txn.writes[usage.key_of_all(txn)] = b""
    txn.state.has_worth |= bool(new.successes or new.failures)


def take_over(txn: Transaction, seq: int, use: Use) -> None:
    """For an imported grain. A use that lay ahead would keep it from decaying."""
    used_ms = min(use.used_at, txn.time_ms)
    put(txn, seq, Usage(use.successes, use.failures, used_ms, used_ms))


def _says_the_same(old: Held, new: Payload) -> bool:
    claim = (key for key in type_of(old.code).text_keys if key not in _ASIDE)
    return all(old.payload.get(key) == new.get(key) for key in claim)


def count(txn: Transaction, used: Iterable[Held], success: bool) -> None:
    """Once for each of those versions, and for the later ones that took over its record."""
    seqs: set[int] = set()
    for grain in used:
        while grain.seq not in seqs:
            seqs.add(grain.seq)
            later = links.find(txn, grain.record.superseded_by)
            if later and _says_the_same(grain, later.payload):
                grain = later
    for seq in sorted(seqs):
        was = usage.of(txn, seq)
        if success:
            put(txn, seq, Usage(was.successes + 1, was.failures, txn.time_ms, txn.time_ms))
        else:
            put(txn, seq, replace(was, failures=was.failures + 1))


def follow(txn: Transaction, old: Held, successor: bytes, new: Payload) -> None:
    """A new version keeps the record if it makes the same claim, and may finish an action."""
    if txn.state.has_worth and _says_the_same(old, new):
        seq, earned = txn.seq_of(successor), usage.of(txn, old.seq)
        if (earned.successes or earned.failures) and usage.of(txn, seq) == usage.UNUSED:
            put(txn, seq, earned)
    if old.code == fields.ACTION and fields.text(old.payload, "action_status") == "executing":
        success = _ENDS.get(fields.text(new, "action_status") or "")
        if success is not None:
            reasons = filter(None, (links.find(txn, cause) for cause in fields.causes(new)))
            visible = (g for g in reasons if not g.record.basis or _is_allowed(txn, g.record.basis))
            count(txn, visible, success)


def _is_allowed(txn: Transaction, basis: bytes) -> bool:
    return txn.allows(basis, txn.time_ms)


def refresh(txn: Transaction, operation: commands.Use) -> None:
    """Only a step's first use counts, so a copy of the command, or another replica's, is idle."""
    half_lives_s = usage.half_lives_s(txn.state)
    for seq in operation.seqs:
        record = txn.record(seq)
        if record and (half_life_s := half_lives_s.get(_primitive_of(record.blob) or "")):
            was, step_ms = usage.of(txn, seq), usage.step_ms(half_life_s)
            if was.used_ms // step_ms < txn.time_ms // step_ms:
                # It counts from the next step on, so the cached factors stay as they are.
                _store(txn, seq, Usage(was.successes, was.failures, txn.time_ms, was.used_ms))


def _primitive_of(blob: bytes) -> Primitive | None:
    """Readers wait while uses are applied, so a blob that cannot have a mark is not decoded."""
    return primitive_of(blob[2], payload_of(blob) if _MARK_KEY in blob else {})


def set_decay(txn: Transaction, call: primitive_calls.SetDecay) -> None:
    state = txn.state
    if (call.half_lives, call.strength) != (state.half_lives_s, state.decay_strength):
        state.half_lives_s, state.decay_strength = call.half_lives, call.strength
        detail = msgspec.json.encode({"half_lives": call.half_lives, "strength": call.strength})
        txn.note(journal.Change(journal.Kind.DECAY, b"", detail))
