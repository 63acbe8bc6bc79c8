"""The grains that one graph call sees, and the node that each name or address stands for."""

from collections.abc import Iterator
from functools import partial

from grainmesh_api.calls import Selection
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.graph import Node
from grainmesh_node.query.entities import Names
from grainmesh_node.query.plan import plan_of
from grainmesh_node.rules import links
from grainmesh_node.rules.fields import as_address
from grainmesh_node.storage.namespace import NamespaceReader

_READ_AHEAD = 16
_READS_A_LEAP = 0.25


class OutOfWork(Exception):
    """The call has read as many grains as it may."""


class View:
    """An edge is there if the selection admits the grain that states it, or the caller named that
    grain. It may lead to any version that the store knew, such as a premise since retracted.
    """

    def __init__(
        self,
        reader: NamespaceReader,
        selection: Selection,
        exact_names: bool,
        max_reads: float = float("inf"),
    ) -> None:
        self.reader = reader
        self.has_end_terms = reader.load_state().has_end_terms
        self.plan = plan_of(selection)
        self._holds = partial(self.plan.moment.admits, reader)
        self._names = None if exact_names else Names(reader, self._holds, self.plan.with_superseded)
        self._reads_left = max_reads
        self._named: set[str] = set()  # the addresses that the caller gave
        self._typed: dict[str, list[str]] = {}  # by node, the caller's own spellings of it
        self._ids: dict[str, str] = {}
        self._lines: dict[str, tuple[list[str], Grain | None]] = {}

    def spend(self, reads: float = 1) -> None:
        self._reads_left -= reads
        if self._reads_left < 0:
            raise OutOfWork

    def _leap(self) -> None:
        self.spend(_READS_A_LEAP)

    def grain(self, text: str) -> Grain | None:
        """The grain at that address, unless it is forgotten, hidden or not yet known."""
        address = as_address(text)
        grain = self.reader.grain_of(address) if address else None
        return grain if grain and self.plan.moment.knows(grain) else None

    def speaks(self, grain: Grain) -> bool:
        return grain.hash in self._named or self.plan.admits(self.reader, grain)

    def speakers(
        self, terms: list[list[bytes]], after: bytes = b""
    ) -> Iterator[tuple[bytes, Grain]]:
        """The selected grains with a term of each list, and their positions, newest first."""
        positions = self.plan.positions(self.reader, _READ_AHEAD, after, terms, self._leap)
        return self.plan.admitted(self.reader, map(self._paid_for, positions), keep=True)

    def _paid_for(self, position: bytes) -> bytes:
        self.spend()
        return position

    def named(self, text: str) -> str:
        """The node that a caller means, who may write an entity's name in any case."""
        if self.grain(text):
            self._named.add(text)
        elif self._names and (name := self._names.canonical(text)) != text:
            self._ids[text] = name
            self._typed.setdefault(name, []).append(text)
        return self.id_of(text)

    def named_grains(self) -> list[Grain]:
        """Those that the caller named, though the selection leaves them out."""
        grains = map(self.grain, sorted(self._named))
        return [grain for grain in grains if grain and not self.plan.admits(self.reader, grain)]

    def id_of(self, text: str) -> str:
        if (found := self._ids.get(text)) is None:
            found = self._ids[text] = self._resolve(text)
        return found

    def _resolve(self, text: str) -> str:
        if not self._names:
            return text
        if grain := self.grain(text):
            entity = self.holding(text) if grain.primitive == "entity" else None
            name = shared_payload(entity).get("s") if entity else None
            is_entity = type(name) is str and entity in self._names.grains(name)
            return self._names.canonical(name) if type(name) is str and is_entity else text
        name = self._names.canonical(text)
        # Only exact spellings can be looked up, and an edge must be found from both of its ends.
        return name if name == text or text in self._names.spellings(name) else text

    def _line(self, address: str) -> tuple[list[str], Grain | None]:
        if address not in self._lines:
            line, start = [address], bytes.fromhex(address)
            for version in links.earlier(self.reader, start):
                self.spend()
                line.append(version.hex())
            line.reverse()
            for version in links.later(self.reader, start):
                self.spend()
                line.append(version.hex())
            grains = map(self.grain, reversed(line))
            found = line, next((grain for grain in grains if grain and self._holds(grain)), None)
            self._lines.update(dict.fromkeys(line, found))
        return self._lines[address]

    def versions(self, address: str) -> list[str]:
        return self._line(address)[0]

    def holding(self, address: str) -> Grain | None:
        """The version of that grain that holds at the selection's time."""
        return self._line(address)[1]

    def _entities(self, node: str) -> list[Grain]:
        names = self._names
        return names.grains(node) if names and names.canonical(node) == node else []

    def addresses(self, node: str) -> list[str]:
        """Those of the grains that are this node: for an entity, all of its versions."""
        if self.grain(node):
            return [node]
        versions = (address for e in self._entities(node) for address in self.versions(e.hash))
        return [address for address in dict.fromkeys(versions) if self.id_of(address) == node]

    def spellings(self, node: str) -> list[str]:
        """Every subject or object that means this node."""
        if not (self._names and self._entities(node)) or self.grain(node):
            return [node]
        known = [*self._names.spellings(node), *self._typed.get(node, ()), *self.addresses(node)]
        return [text for text in dict.fromkeys(known) if self.id_of(text) == node]

    def node(self, node: str, depth: int) -> Node:
        if grain := self.grain(node):
            is_hyperedge = grain.primitive == "hyperedge"
            return Node(node, "hyperedge" if is_hyperedge else "grain", depth, node, grain)
        if entities := self._entities(node):
            return Node(node, "entity", depth, entities[0].hash, entities[0])
        return Node(node, "name", depth)
