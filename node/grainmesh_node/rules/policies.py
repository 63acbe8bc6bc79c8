"""Which invalidation policies bind a grain: its own, its lineage's, and its ancestors'."""

import math
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from grainmesh_api.payload import Payload
from grainmesh_node.rules import fields, links
from grainmesh_node.rules.links import Held
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys
from grainmesh_node.storage.namespace import NamespaceKeys
from grainmesh_node.storage.records import NamespaceState

KEY = fields.KEY["invalidation_policy"]

_MODES = ("open", "soft_locked", "locked", "delegated", "quorum", "hold", "consent_cascade")
_OF_CONSENTS = {"mode": "soft_locked"}


class Policy(NamedTuple):
    """Whatever it does not understand, it reads in the strictest way."""

    holder: bytes
    terms: dict[str, Any]
    lifted: bool

    def mode_at(self, time_ms: float) -> str:
        mode, until_s = self.terms.get("mode"), self.terms.get("locked_until")
        ran_out = mode == "timed" and type(until_s) in (int, float) and time_ms >= until_s * 1000  # type: ignore[operator]
        if ran_out or (mode == "hold" and self.lifted):
            mode = self.terms.get("fallback_mode", "open")
        if mode == "hold" and self.lifted:
            return "open"
        return str(mode) if mode in _MODES else "locked"

    @property
    def holds(self) -> bool:
        """Whether it is a hold, or will be one when its time has run out."""
        return self.mode_at(math.inf) == "hold"

    @property
    def cascades(self) -> bool:
        """Whether it is consent_cascade, or falls back to that."""
        return self._replace(lifted=True).mode_at(math.inf) == "consent_cascade"

    def reaches(self, scope: str) -> bool:
        own = self.terms.get("scope", "grain")
        return bool(own == scope or own not in ("grain", "subtree", "lineage"))

    @property
    def authorized(self) -> set[str]:
        names = self.terms.get("authorized")
        return (
            {name for name in names if type(name) is str and name} if type(names) is list else set()
        )

    @property
    def threshold(self) -> int:
        given = self.terms.get("threshold")
        return max(given if type(given) is int else len(self.authorized), 1)


def declared(address: bytes, payload: Payload, lifted: bool = False) -> Policy | None:
    terms = payload.get(KEY)
    return None if terms is None else Policy(address, terms if type(terms) is dict else {}, lifted)


def own(grain: Held) -> Policy | None:
    policy = declared(grain.address, grain.payload, grain.record.lifted)
    if policy is None and grain.code == fields.CONSENT:
        return Policy(grain.address, _OF_CONSENTS, False)
    return policy


Lineages = dict[bytes, list[Policy]]
"""What walks along chains have found, by version. It holds only while nothing is written."""


def binding(
    space: NamespaceKeys, state: NamespaceState, grain: Held, walked: Lineages | None = None
) -> Iterator[Policy]:
    if policy := own(grain):
        yield policy
    if state.has_lineages and _is_marked(space, grain.address):
        if walked is None:
            others = [*_earlier_runs(space, grain.address), *links.later(space, grain.address)]
            yield from _reaching("lineage", (links.find(space, other) for other in others))
        else:
            yield from _of_lineage(space, grain.address, walked)
    yield from above(space, state, grain.payload)


def _earlier_runs(space: NamespaceKeys, address: bytes) -> Iterator[bytes]:
    """One version for each earlier run of versions that have the same policy."""
    while address := space.predecessor(_run_start(space, address)) or b"":
        yield address


def _run_start(space: NamespaceKeys, address: bytes) -> bytes:
    first = space.get(space.prefix + keys.GUARDED + address)
    return first if first and space.seq_of(first) > 0 else address


def _of_lineage(space: NamespaceKeys, address: bytes, walked: Lineages) -> list[Policy]:
    if address not in walked:
        versions = links.chain(space, address)
        found = _reaching("lineage", (links.find(space, version) for version in versions))
        distinct = list({(repr(p.terms), p.lifted): p for p in found}.values())
        # Not for the later versions, which an import may have given another past.
        walked |= dict.fromkeys(versions[: versions.index(address) + 1], distinct)
    return walked[address]


def above(space: NamespaceKeys, state: NamespaceState, payload: Payload) -> Iterator[Policy]:
    if state.has_subtrees:
        parents = fields.addresses(payload, "derived_from")
        yield from _reaching("subtree", links.ancestors(space, parents))


def _reaching(scope: str, grains: Iterator[Held | None]) -> Iterator[Policy]:
    return (p for grain in grains if grain and (p := own(grain)) and p.reaches(scope))


def register(txn: Transaction, address: bytes, payload: Payload) -> None:
    """Takes note of a new grain's policy, if that reaches beyond the grain."""
    if policy := declared(address, payload):
        txn.state.has_subtrees |= policy.reaches("subtree")
        if policy.reaches("lineage"):
            txn.state.has_lineages = True
            _mark(txn, address)
            _extend_run(txn, address)


def join(txn: Transaction, old: bytes, successor: bytes) -> None:
    """Only chains that are marked are ever walked, so a long one without a policy costs nothing."""
    if txn.state.has_lineages and (_is_marked(txn, old) or _is_marked(txn, successor)):
        _mark(txn, old)
        _mark(txn, successor)
        _extend_run(txn, successor)


def _extend_run(txn: Transaction, address: bytes) -> None:
    """Lets a write step over a run at once. Holds make none, since each is lifted by itself."""
    new, old = links.find(txn, address), links.find(txn, txn.predecessor(address))
    if new and old and new.payload.get(KEY) == old.payload.get(KEY):
        policy = declared(address, new.payload)
        if not (policy and policy.holds):
            txn.writes[txn.prefix + keys.GUARDED + address] = _run_start(txn, old.address)


def _is_marked(space: NamespaceKeys, address: bytes) -> bool:
    return space.get(space.prefix + keys.GUARDED + address) is not None


def _mark(txn: Transaction, address: bytes) -> None:
    if not _is_marked(txn, address):
        txn.writes[txn.prefix + keys.GUARDED + address] = b""
    for side in (links.earlier(txn, address), links.later(txn, address)):
        for version in takewhile(lambda other: not _is_marked(txn, other), side):
            txn.writes[txn.prefix + keys.GUARDED + version] = b""
