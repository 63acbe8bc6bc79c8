"""Which versions a read sees, by what was true at one time and what the store knew at another."""

import math
from bisect import bisect_right
from collections.abc import Iterator

from grainmesh_api.calls import Selection
from grainmesh_api.codec import LATEST_MS
from grainmesh_api.filters import Condition, Filter
from grainmesh_api.grain import RETRACTED, Grain, shared_payload
from grainmesh_node.storage import validity
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.storage.validity import can_end

# A version with one of these says that its predecessors never held.
_CORRECTIONS = ("retraction", "retraction_with_replacement", "erratum", "corrigendum")


class Moment:
    """Without `valid_at`, expiry goes by `known_at`: a read gives what it would have given then."""

    __slots__ = (
        "_all_versions",
        "is_present",
        "known_at",
        "valid_at",
        "with_expired",
        "with_retracted",
        "with_superseded",
    )

    def __init__(self, selection: Selection) -> None:
        self.valid_at, self.known_at = selection.valid_at, selection.known_at
        self.is_present = self.valid_at is None and self.known_at is None
        self.with_superseded = selection.include_superseded or not self.is_present
        self.with_expired = selection.include_expired
        self.with_retracted = selection.include_retracted
        self._all_versions = selection.include_superseded
        # A filter that asks for such grains would otherwise never find any.
        for asked in _conditions(selection.where):
            if asked.field == "valid_to" and asked.op != "exists" and self.valid_at is None:
                self.with_expired = True
            if asked.field == "verification_status" and asked.op in ("eq", "in"):
                values = asked.value if type(asked.value) is list else [asked.value]
                self.with_retracted |= RETRACTED in values

    @property
    def follows_the_clock(self) -> bool:
        """Whether a grain can drop out without any write."""
        return self.is_present and not self.with_expired

    def latest_created_ms(self, reader: NamespaceReader) -> int:
        """No grain that was known at `known_at` is newer, so an index can be entered there."""
        lead_ms = reader.load_state().lead_ms
        if self.known_at is None or lead_ms is None:
            return LATEST_MS
        return max(self.known_at + lead_ms, 0)

    def knows(self, grain: Grain) -> bool:
        return self.known_at is None or _known_from(grain) <= self.known_at

    def admits(self, reader: NamespaceReader, grain: Grain) -> bool:
        if self.is_present:
            if grain.superseded_by and not self._all_versions:
                return False
            if grain.verification_status == RETRACTED and not self.with_retracted:
                return False
            return (
                not can_end(grain)
                or self.with_expired
                or reader.snapshot.now_ms() < validity.end_of(shared_payload(grain))
            )
        if not self.knows(grain):
            return False
        known_at = math.inf if self.known_at is None else self.known_at
        if not self.with_retracted and _was_retracted(grain, known_at):
            return False
        if self.valid_at is not None and validity.start_of(shared_payload(grain)) > self.valid_at:
            return False
        if can_end(grain) and not self.with_expired:
            time_ms = known_at if self.valid_at is None else self.valid_at
            if validity.end_of(shared_payload(grain)) <= time_ms:
                return False
        return self._all_versions or not self._is_replaced(reader, grain, known_at)

    def _is_replaced(self, reader: NamespaceReader, grain: Grain, known_at: float) -> bool:
        """A version takes the place of all earlier ones from its own `valid_from` on."""
        version = grain
        while version.superseded_by and (version.system_valid_to or 0) <= known_at:
            if self.valid_at is None:
                return True
            later = reader.grain_of(bytes.fromhex(version.superseded_by))
            if later is None or not self.knows(later):
                # Its successor is forgotten or hidden, which must not bring a version back.
                return version is grain
            payload = shared_payload(later)
            corrects = payload.get(validity.INVALIDATION_TYPE) in _CORRECTIONS
            if corrects or validity.start_of(payload) <= self.valid_at:
                return True
            version = later
        return False


def _known_from(grain: Grain) -> int:
    imported_ms = grain.forms.known_from
    return grain.stored_at if imported_ms is None else imported_ms


def _was_retracted(grain: Grain, known_at: float) -> bool:
    """Counts back from its present status. One that has no time has always been so."""
    turns = grain.forms.retractions
    turns_since = len(turns) - bisect_right(turns, known_at)
    return (grain.verification_status == RETRACTED) != bool(turns_since % 2)


def _conditions(where: Filter | None) -> Iterator[Condition]:
    """Those of a filter that are not under a `not`."""
    if isinstance(where, Condition):
        yield where
    elif where and where.quantifier != "none_of":
        for part in where.filters:
            yield from _conditions(part)
