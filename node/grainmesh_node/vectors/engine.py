"""What the vector index asks of Qdrant, embedded or as a server."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Point(NamedTuple):
    id: bytes  # 16 bytes
    tenant: str
    vector: bytes  # little-endian float32


class Engine(Protocol):
    """A set of points searched by cosine similarity. Thread-safe; failures raise `Unavailable`.

    The points are a copy, so an engine that finds its storage missing or damaged reports no
    bookmark and is filled again.
    """

    def bookmark(self) -> bytes | None:
        """What `save` last made durable, or None if there is no usable index."""

    def reset(self, dimensions: int) -> None:
        """Drops every point and the bookmark, and prepares for vectors of this size."""

    def drop(self) -> None:
        """Removes all that it stores, with what is left of deleted points. `reset` comes next."""

    def update(self, upserts: Sequence[Point], deletes: Sequence[bytes]) -> None:
        """Changes points, visibly to every later search. No id is in both lists."""

    def search(
        self, tenants: Sequence[str], vector: bytes, limit: int, among: Sequence[bytes] | None
    ) -> list[tuple[bytes, float]]:
        """The nearest (id, cosine) of those tenants, best first, and only `among` if given.

        Fewer than `limit` results means that there are no more.
        """

    def prepare_save(self) -> None:
        """Does as much of `save` as holds up no other call."""

    def save(self, bookmark: bytes) -> None:
        """Makes every update so far durable, and then the bookmark."""

    def close(self) -> None: ...
