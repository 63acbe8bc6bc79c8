"""Keeps a write within its token: no other's name, no erasure by a detour, and no more than its
quota. A write without a grant is that of an embedded store, an open one, or the store itself.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from grainmesh_api.codec import LATEST_MS
from grainmesh_api.errors import Denied
from grainmesh_api.payload import Payload
from grainmesh_node.rules import fields, links, policies
from grainmesh_node.rules.links import Held
from grainmesh_node.state.grant import Grant
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage.records import NamespaceState, Standing

_AUTHOR = fields.KEY["author_did"]


@contextmanager
def of_the_store(txn: Transaction) -> Iterator[None]:
    """For what a call only sets off, and its caller does not answer for."""
    grant, txn.grant = txn.grant, None
    try:
        yield
    finally:
        txn.grant = grant


def need_erase(txn: Transaction, what: str) -> None:
    if txn.grant and not txn.grant.erases:
        raise Denied(f"{what} needs a token with the verb erase", reason="ERR_VERB")


def need_import(txn: Transaction, what: str) -> None:
    if txn.grant and not txn.grant.imports:
        raise Denied(f"{what} needs a token with the verb import", reason="ERR_VERB")


def check_names(grant: Grant, code: int, payload: Payload) -> None:
    if grant.imports:
        return
    # A foreign blob may have a field under its full name, and readers would see it all the same.
    named = {"author_did": [payload.get(_AUTHOR), payload.get("author_did")]}
    if code == fields.GOAL and fields.text(payload, "task_status") == "in_progress":
        named["assigned_agent"] = [payload.get(fields.KEY["assigned_agent"])]
    for field, names in named.items():
        if any(name is not None and name != grant.principal for name in names):
            cause = f"is not the caller, {grant.principal}; only the verb import allows another"
            raise Denied(cause, reason="ERR_IDENTITY", field=field)


def signed(txn: Transaction, old: Held, changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """A new version is its writer's, so the author of the old one does not carry over."""
    if txn.grant and _AUTHOR in old.payload and "author_did" not in changes:
        return {**changes, "author_did": txn.grant.principal}
    return changes


def check_standing(txn: Transaction, consent: bytes, new: Standing) -> None:
    """A consent that ends hides its grains for good, and erases some. Its subject may end it."""
    if txn.grant is None or txn.grant.erases:
        return
    old, grain = txn.standing(consent), links.find(txn, consent)
    if grain and (old is None or fields.text(grain.payload, "subject_did") == txn.grant.principal):
        return
    if new.withdrawn or new.until_ms < (old.until_ms if old else LATEST_MS):
        need_erase(txn, "ending or shortening another subject's consent")


def check_neighbours(txn: Transaction, old: bytes | None, new: bytes) -> None:
    """A cascade along a lineage erases the other versions too, whoever wrote them."""
    if txn.grant and txn.state.has_lineages and not txn.grant.erases:
        before, after = links.find(txn, old), links.find(txn, new)
        if before and after and _lineage_basis(before) != _lineage_basis(after):
            need_erase(txn, "changing the consent whose end erases a whole lineage")


def _lineage_basis(grain: Held) -> bytes | None:
    policy = policies.own(grain)
    return grain.record.basis if policy and policy.cascades and policy.reaches("lineage") else None


def waive_quota(txn: Transaction) -> None:
    txn.grant = txn.grant and replace(txn.grant, max_grains=0, max_stored_bytes=0)


def size_of(state: NamespaceState) -> tuple[int, int]:
    return state.total, state.stored_bytes


def check_growth(txn: Transaction, grant: Grant, before: tuple[int, int]) -> None:
    quotas = (("grains", grant.max_grains), ("stored_bytes", grant.max_stored_bytes))
    for (name, most), old, new in zip(quotas, before, size_of(txn.state), strict=True):
        if most and new > max(most, old):
            cause = (
                f"the namespace {txn.name!r} would have {new:,} {name.replace('_', ' ')}, past the "
                f"quota of {most:,}; erase some, or ask for a larger quota"
            )
            raise Denied(cause, reason="ERR_QUOTA", metadata={"quota": name})
