"""A stored grain, as every read returns it."""

from typing import Any

from grainmesh_api.codec import payload_of
from grainmesh_api.payload import Payload, expand
from grainmesh_api.schema import type_of


class Grain:
    """An immutable memory and what the store knows about it. Times are epoch milliseconds."""

    __slots__ = (
        "_fields",
        "_payload",
        "blob",
        "hash",
        "namespace",
        "stored_at",
        "superseded_by",
        "system_valid_to",
        "verification_status",
    )

    def __init__(
        self,
        hash: str,
        namespace: str,
        blob: bytes,
        stored_at: int,
        superseded_by: str | None = None,
        system_valid_to: int | None = None,
        verification_status: str | None = None,
    ) -> None:
        self.hash = hash
        self.namespace = namespace
        self.blob = blob
        self.stored_at = stored_at
        self.superseded_by = superseded_by
        self.system_valid_to = system_valid_to
        self.verification_status = verification_status or "unverified"
        self._payload: Payload | None = None
        self._fields: dict[str, Any] | None = None

    @property
    def type(self) -> str:
        """One of the ten names, or the type byte (such as "0x0b") of an opaque grain."""
        return type_of(self.blob[2]).name

    @property
    def payload(self) -> Payload:
        """The blob's map, with its short keys."""
        if self._payload is None:
            self._payload = payload_of(self.blob)
        return self._payload

    @property
    def fields(self) -> dict[str, Any]:
        """Every field in the blob by name, with `type`, `namespace` and `created_at`."""
        if self._fields is None:
            self._fields = expand(type_of(self.blob[2]), self.payload)
        return self._fields

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Grain):
            return NotImplemented
        return (self.hash, self.namespace) == (other.hash, other.namespace)

    def __hash__(self) -> int:
        return hash(self.hash)

    def __repr__(self) -> str:
        return f"Grain({self.type} {self.hash[:12]} {self.fields!r:.200})"
