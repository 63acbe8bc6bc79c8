"""Withdraws a consent, and erases the consent_cascade grains of one that has ended."""

from collections.abc import Collection
from itertools import islice

from grainmesh_api import governance
from grainmesh_api.calls import Selection
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.filters import Condition
from grainmesh_node.query.plan import Plan
from grainmesh_node.rules import authority, fields, links, policies, protection, standings, versions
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
    latest = links.latest(txn, named.address)
    if latest and latest.code == fields.CONSENT and not standings.is_withdrawal(latest):
        named = latest  # an older version may be forgotten, and the withdrawal would name nothing
    if not standings.is_withdrawn(txn, named.address):
        authority.waive_quota(txn)
    grant = named.payload
    withdrawal = {
        "subject_did": fields.text(grant, "subject_did"),
        "grantee_did": fields.text(grant, "grantee_did"),
        "scope": [scope for scope in fields.listed(grant, "scope") if type(scope) is str],
        "is_withdrawal": True,
        "prior_consent": named.address.hex(),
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
    grains = (links.at(txn, indexes.seq_at(position)) for position in positions)
    cascading = [grain for grain in grains if grain and is_due(txn, grain)]
    erase(txn, cascading, timer.about)
    if len(positions) == _PAGE:
        timers.start(txn, txn.time_ms, timer.kind, timer.about, positions[-1])


def is_due(txn: Transaction, grain: Held) -> bool:
    """Whether the grain is consent_cascade, and its consent has ended."""
    policy, basis = policies.own(grain), grain.record.basis
    return bool(policy and policy.cascades and basis and standings.has_ended(txn, basis))


def erase(txn: Transaction, cascading: list[Held], basis: bytes) -> None:
    """Erases those grains, and the others that their policies reach."""

    def reaching(scope: str) -> list[bytes]:
        return [g.address for g in cascading if (p := policies.own(g)) and p.reaches(scope)]

    chains: dict[bytes, None] = {}
    for address in reaching("lineage"):
        if address not in chains:
            chains |= dict.fromkeys(links.chain(txn, address))
    reached = [*cascading, *filter(None, (links.find(txn, address) for address in chains))]
    if roots := reaching("subtree"):
        with txn.reader() as reader:
            reached += links.descendants(reader, roots, ["derived_from"])
    erase_unless_kept(txn, {grain.address: grain for grain in reached}.values(), basis)


def erase_unless_kept(txn: Transaction, grains: Collection[Held], basis: bytes) -> None:
    kept = {kept.hash for kept in protection.kept(txn, txn.state, grains, txn.time_ms)}
    for address in (grain.address for grain in grains):
        if address.hex() in kept:
            timers.start(txn, txn.time_ms + RETRY_SPARED_MS, timers.Kind.SPARED, address, basis)
        else:
            versions.remove(txn, links.require(txn, address), b"consent")
