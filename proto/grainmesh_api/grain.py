"""A stored grain, as every read returns it."""

from typing import TYPE_CHECKING, Any

import msgspec

from grainmesh_api.codec import payload_of
from grainmesh_api.payload import Payload, expand
from grainmesh_api.primitives import Primitive, primitive_of
from grainmesh_api.schema import type_of

UNVERIFIED = "unverified"
RETRACTED = "retracted"

_NESTING = frozenset((list, dict))


class Forms(msgspec.Struct, gc=False):
    """What has been made of one blob, for all the copies of its grain. Nobody changes these."""

    basis: bytes | None = None  # the address in processing_basis, as a node knows it
    known_from: int | None = None  # these two likewise, from its record
    retractions: tuple[int, ...] = ()
    payload: Payload | None = None
    wanted_again: bool = False
    flat_fields: dict[str, Any] | None = None  # only if a shallow copy shares nothing mutable
    message: bytes | None = None  # the serialized, typed StoredGrain
    wording: Any = None  # these two are what a node ranks it by
    subject_terms: frozenset[str] | None = None
    can_end: bool | None = None  # whether it has a valid_to


class Grain(msgspec.Struct, eq=False, gc=False):
    """An immutable memory and what the store knows about it. Times are epoch milliseconds."""

    hash: str
    namespace: str
    blob: bytes
    stored_at: int
    superseded_by: str | None = None
    system_valid_to: int | None = None
    verification_status: str = UNVERIFIED
    tallied: bool = False  # a Consensus grain that the store wrote, and not one that was added
    forms: Forms = msgspec.field(default_factory=Forms)
    _fields: dict[str, Any] | None = None

    if TYPE_CHECKING:

        def __copy__(self) -> Grain: ...

    @property
    def type(self) -> str:
        """One of the ten names, or the type byte (such as "0x0b") of an opaque grain."""
        return type_of(self.blob[2]).name

    @property
    def primitive(self) -> Primitive | None:
        """None for a state, a consent, and an action that is not a skill."""
        return primitive_of(self.blob[2], shared_payload(self))

    @property
    def fields(self) -> dict[str, Any]:
        """Every field in the blob by name, with `type`, `namespace` and `created_at`."""
        fields = self._fields
        if fields is None:
            flat = self.forms.flat_fields
            fields = self._fields = flat.copy() if flat else self._decode_fields()
        return fields

    def _decode_fields(self) -> dict[str, Any]:
        forms, blob = self.forms, self.blob
        payload = forms.payload
        if payload is None or not _is_flat(payload):  # the caller may change a list or a map
            payload = payload_of(blob)
        fields = expand(type_of(blob[2]), payload)
        # Most grains are read once, so a copy is kept only from the second time on.
        if forms.wanted_again and (payload is forms.payload or _is_flat(payload)):
            forms.flat_fields = fields.copy()
        forms.wanted_again = True
        return fields

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Grain):
            return NotImplemented
        return (self.hash, self.namespace) == (other.hash, other.namespace)

    def __hash__(self) -> int:
        return hash(self.hash)

    def __repr__(self) -> str:
        return f"Grain({self.type} {self.hash[:12]} {self.fields!r:.200})"


def _is_flat(payload: Payload) -> bool:
    return _NESTING.isdisjoint(map(type, payload.values()))


def shared_payload(grain: Grain) -> Payload:
    """The blob's map, with its short keys. A node's cache holds this very one, so only read it."""
    forms = grain.forms
    if forms.payload is None:
        forms.payload = payload_of(grain.blob)
    return forms.payload
