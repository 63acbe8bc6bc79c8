"""What the driver asks of a store.

A timed method starts from plain Python values and returns decoded ones. It may be a coroutine.
An adapter has those of these that its store offers:

    add(namespace, grain_type, fields) -> id
    add_batch(namespace, [(grain_type, fields)], vectors or None) -> ids
    get(namespace, grain_type, id) -> [record]
    newest(namespace, subject) -> records
    keyword(namespace, query) -> records
    hybrid(namespace, query, vector) -> records
    vector(namespace, vector) -> records
"""

from abc import ABC, abstractmethod
from array import array
from typing import Any, NamedTuple

HITS = 10
NEWEST = 16

Fields = dict[str, Any]
Grains = list[tuple[str, Fields]]


def text_of(fields: Fields) -> str:
    """A grain's searched text, which is all that a store without triples is given."""
    return fields.get("content") or f"{fields['subject']} {fields['relation']} {fields['object']}"


class Place(NamedTuple):
    location: str  # a folder, or a database's URL
    namespaces: list[str]
    split: bool = False  # into a file for each namespace
    dimensions: int | None = None  # if grains come with vectors

    def files(self) -> dict[str, str]:
        """Each namespace's file."""
        return {n: f"{self.location}/{n if self.split else 'all'}.db" for n in self.namespaces}


class Adapter(ABC):
    @abstractmethod
    async def open(self, place: Place) -> None: ...

    @abstractmethod
    async def close(self) -> None:
        """Leaves the files as small as a clean shutdown does."""

    @abstractmethod
    def identify(self, record: Any) -> tuple[str, str]:
        """A record's id and text, for checking. It is not timed."""

    def native(self, vector: array[float]) -> Any:
        """The form in which the store takes a vector. It is not timed."""
        return vector.tolist()
