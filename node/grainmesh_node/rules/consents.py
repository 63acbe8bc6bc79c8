"""Withdraws a consent, and erases the consent_cascade grains of one that has ended."""

from itertools import islice

from grainmesh_api import governance
from grainmesh_api.calls import Selection
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.filters import Condition
from grainmesh_node.query.plan import Plan
from grainmesh_node.rules import fields, links, policies, protection, standings, versions
from grainmesh_node.rules.links import Held
from grainmesh_node.state import timers
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import indexes
from grainmesh_node.storage.records import Seal

RETRY_SPARED_MS = 60 * 60 * 1000

_PAGE = 500


def withdraw(txn: Transaction, call: governance.WithdrawConsent) -> str:
    """The grant is not superseded, so no policy of its own can stand in the way."""
    named = links.require(txn, bytes.fromhex(call.hash))
    if named.code != fields.CONSENT or standings.is_withdrawal(named):
        raise InvalidArgument("is not the address of a consent that was granted", field="hash")
    grant = (links.latest(txn, named.address) or named).payload
    withdrawal = {
        "subject_did": fields.text(grant, "subject_did"),
        "grantee_did": fields.text(grant, "grantee_did"),
        "scope": [scope for scope in fields.listed(grant, "scope") if type(scope) is str],
        "is_withdrawal": True,
        "prior_consent": call.hash,
        "invalidation_reason": call.reason or None,
        "author_did": txn.actor or None,
    }
    return versions.record(txn, "consent", withdrawal, Seal.NONE).hex()


def cascade(txn: Transaction, timer: timers.Timer) -> None:
    if not standings.has_ended(txn, timer.about):
        return
    where = Condition("processing_basis", "eq", timer.about.hex())
    with txn.reader() as reader:
        resting = Plan(Selection(None, where, True)).positions(reader, _PAGE, timer.place)
        positions = list(islice(resting, _PAGE))
    for position in positions:
        if grain := links.at(txn, indexes.seq_at(position)):
            erase_if_cascading(txn, grain)
    if len(positions) == _PAGE:
        timers.start(txn, txn.time_ms, timer.kind, timer.about, positions[-1])


def erase_if_cascading(txn: Transaction, grain: Held) -> bool:
    """Erases what the grain's policy reaches, if that is consent_cascade and its consent ended."""
    policy, basis = policies.own(grain), grain.record.basis
    cascades = policy and policy.mode_at(txn.time_ms) == "consent_cascade"
    if not (policy and cascades and basis and standings.has_ended(txn, basis)):
        return False
    reached = links.chain(txn, grain.address) if policy.reaches("lineage") else [grain.address]
    if policy.reaches("subtree"):
        with txn.reader() as reader:
            below = links.descendants(reader, [grain.address], ["derived_from"])
            reached += [descendant.address for descendant in below]
    erase_unless_kept(txn, list(dict.fromkeys(reached)))
    return True


def erase_unless_kept(txn: Transaction, addresses: list[bytes]) -> None:
    """All are judged first, since erasing one can cut another off from its hold."""
    grains = filter(None, (links.find(txn, address) for address in addresses))
    for address, kept in [
        (g.address, protection.kept(txn, txn.state, g, txn.time_ms)) for g in grains
    ]:
        if kept:
            timers.start(
                txn, txn.time_ms + RETRY_SPARED_MS, timers.Kind.SPARED, address, b"consent"
            )
        else:
            versions.remove(txn, links.require(txn, address), b"consent")
