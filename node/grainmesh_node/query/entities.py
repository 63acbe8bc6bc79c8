"""Which entity a name or an alias stands for."""

from collections.abc import Callable
from functools import cached_property
from itertools import islice

from grainmesh_api.errors import Conflict
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.primitives import folded, names_of
from grainmesh_node.storage import indexes
from grainmesh_node.storage.namespace import NamespaceReader

_MAX_CLAIMANTS = 100


class Names:
    """For one call, on a snapshot that scans. `admits` says which entity grains count."""

    def __init__(
        self,
        reader: NamespaceReader,
        admits: Callable[[Grain], bool],
        with_superseded: bool = False,
    ) -> None:
        self._reader = reader
        self._admits = admits
        self._stems = reader.stems(with_superseded)
        self._found: dict[str, list[Grain]] = {}

    @cached_property
    def _has_entities(self) -> bool:
        term = indexes.primitive_term("entity")
        return any(self._reader.snapshot.suffixes(stem + term, b"", 1) for stem in self._stems)

    def _under(self, number: int, name: str) -> list[Grain]:
        term, reader = indexes.value_term(number, name), self._reader
        places = (place for stem in self._stems for place, _ in reader.snapshot.items(stem + term))
        grains = (reader.grain_at(indexes.seq_at(place)) for place in places)
        return [*islice((g for g in grains if g and self._admits(g)), _MAX_CLAIMANTS)]

    def _claimants(self, text: str) -> list[Grain]:
        """The entities of that name, or else those with that alias; the newest first."""
        if (name := folded(text)) not in self._found:
            named = self._under(indexes.ENTITY_NAME, name)
            self._found[name] = named or self._under(indexes.ENTITY_ALIAS, name)
        return self._found[name]

    def grains(self, name: str) -> list[Grain]:
        """The entity grains that have that name or alias, the newest first."""
        return self._claimants(name) if self._has_entities else []

    def entity(self, text: str) -> Grain | None:
        """Entity grains of one name are one entity. An alias that several share names none."""
        claimants = self._claimants(text)
        if len(rivals := _by_name(claimants)) > 1:
            listed = ", ".join(grain.hash for grain in islice(rivals.values(), 5))
            cause = f"is an alias of {len(rivals)} entities, so give a name: see {listed}"
            raise Conflict(cause, reason="ERR_AMBIGUOUS", field="name")
        return self._claimants(_name(claimants[0]))[0] if claimants else None

    def canonical(self, text: str) -> str:
        """The name of the entity that the text stands for, or else the text."""
        rivals = _by_name(self._claimants(text)) if self._has_entities else {}
        return _name(*rivals.values()) if len(rivals) == 1 else text

    def spellings(self, text: str) -> list[str]:
        """The text, and each name and alias that stands for the same entity."""
        if not self._has_entities or len(_by_name(self._claimants(text))) != 1:
            return [text]
        name = self.canonical(text)
        known = (n for grain in self._claimants(name) for n in names_of(shared_payload(grain)))
        return [n for n in dict.fromkeys([text, *known]) if self.canonical(n) == name]


def _name(entity: Grain) -> str:
    return names_of(shared_payload(entity))[0]


def _by_name(entities: list[Grain]) -> dict[str, Grain]:
    return {folded(_name(entity)): entity for entity in reversed(entities)}
