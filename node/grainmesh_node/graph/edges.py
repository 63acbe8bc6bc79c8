"""The edges at one node, read only as they are asked for."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.graph import DEFAULT_KINDS, Direction, Edge, EdgeKind, Node
from grainmesh_node.graph.beliefs import OBJECT, SUBJECT, is_triple, needs_of, terms_of
from grainmesh_node.graph.references import MEMBER, references, terms_naming
from grainmesh_node.graph.view import View
from grainmesh_node.storage import indexes

_VALUE = "#object"


def in_turn[T](sources: Iterable[Iterator[T]]) -> Iterator[T]:
    """One item of each, round after round, so that a long source starves no other."""
    waiting = deque(sources)
    while waiting:
        if (item := next(source := waiting.popleft(), None)) is not None:
            waiting.append(source)
            yield item


class Edges:
    """Each edge is found from both of its ends alike, which a search from two sides rests on."""

    def __init__(
        self,
        view: View,
        direction: Direction | None,
        relations: Collection[str],
        through: Collection[EdgeKind],
    ) -> None:
        self._view = view
        self._out, self._in = direction != "in", direction != "out"
        self._relations = set(relations)
        self._kinds = set(through or DEFAULT_KINDS)
        self._named = view.named_grains()

    def node_at(self, edge: Edge, node: str, depth: int) -> Node:
        if edge.kind == "belief" and node == edge.hash + _VALUE:
            return Node(node, "value", depth)
        return self._view.node(node, depth)

    def at(self, node: Node) -> Iterator[Edge]:
        if node.kind == "value":
            return iter(())
        view, kinds = self._view, self._kinds
        spellings = view.spellings(node.id) if node.hash else [node.id]
        addresses = view.addresses(node.id) if node.hash else []
        sources = []
        if "belief" in kinds:
            sources.append(self._beliefs(spellings))
        if "about" in kinds and self._in:
            sources.append(self._mentions(spellings))
        if addresses:
            sources.append(self._own(addresses))
            if "link" in kinds and self._in:
                sources.append(self._links_to(addresses))
            if "member" in kinds:
                sources.append(self._memberships(node.id, addresses))
        return sources[0] if len(sources) == 1 else in_turn(sources)

    def _speakers(self, terms: list[list[bytes]]) -> Iterator[Grain]:
        return (grain for _, grain in self._view.speakers(terms))

    def _follows(self, relation: str) -> bool:
        return not self._relations or relation in self._relations

    def _beliefs(self, spellings: list[str]) -> Iterator[Edge]:
        id_of, out, inward = self._view.id_of, self._out, self._in
        ends = terms_of(SUBJECT, spellings) if out else []
        ends += terms_of(OBJECT, spellings) if inward else []
        for _, belief in self._view.speakers(needs_of(self._view, [ends], self._relations)):
            if not is_triple(belief):
                continue
            payload = shared_payload(belief)
            subject, relation, said = payload["s"], payload["r"], payload["o"]
            touches = (out and subject in spellings) or (inward and said in spellings)
            if touches and self._follows(relation):
                target = id_of(said) if type(said) is str else belief.hash + _VALUE
                yield Edge(id_of(subject), relation, target, "belief", belief.hash, belief)

    def _own(self, addresses: list[str]) -> Iterator[Edge]:
        """Those that the node's own grains state."""
        view, kinds = self._view, self._kinds
        for grain in map(view.grain, addresses):
            if grain and view.speaks(grain):
                if "member" in kinds:
                    yield from self._members(grain)
                if "link" in kinds and self._out:
                    yield from self._links(grain)
                if "about" in kinds and self._out:
                    yield from self._names_in(grain)

    def _links(self, grain: Grain, among: Collection[str] | None = None) -> Iterator[Edge]:
        view = self._view
        for reference in references(grain):
            wanted = not reference.is_member and reference.is_among(self._relations)
            if wanted and (among is None or reference.address in among):
                view.spend()
                source, target = view.id_of(grain.hash), view.id_of(reference.address)
                # The versions of an entity derive from each other, and are one node.
                if source != target and view.grain(reference.address):
                    yield Edge(source, reference.relation, target, "link", grain.hash, grain)

    def _links_to(self, addresses: list[str]) -> Iterator[Edge]:
        among = set(addresses)
        speakers = self._speakers([terms_naming(addresses, self._relations)])
        for grain in chain(self._named, speakers):
            yield from self._links(grain, among)

    def _members(self, grain: Grain, among: Collection[str] | None = None) -> Iterator[Edge]:
        """A hyperedge stays joined to a member through the member's later versions."""
        view = self._view
        if grain.primitive != "hyperedge" or not self._follows(MEMBER):
            return
        for reference in references(grain):
            if reference.is_member and (among is None or reference.address in among):
                view.spend()
                if member := view.grain(reference.address) and view.holding(reference.address):
                    target = view.id_of(member.hash)
                    yield Edge(grain.hash, MEMBER, target, "member", grain.hash, grain)

    def _memberships(self, node: str, addresses: list[str]) -> Iterator[Edge]:
        versions = {version for address in addresses for version in self._view.versions(address)}
        terms = [indexes.value_term(indexes.MEMBER, version) for version in versions]
        for grain in chain(self._named, self._speakers([terms])):
            yield from (edge for edge in self._members(grain, versions) if edge.target == node)

    def _names_in(self, grain: Grain, among: Collection[str] | None = None) -> Iterator[Edge]:
        if grain.primitive in ("entity", "hyperedge"):
            return
        for field in (SUBJECT, OBJECT):
            text = shared_payload(grain).get(field.key)
            if type(text) is str and self._follows(field.name) and (among is None or text in among):
                target = self._view.id_of(text)
                yield Edge(grain.hash, field.name, target, "about", grain.hash, grain)

    def _mentions(self, spellings: list[str]) -> Iterator[Edge]:
        fields = [field for field in (SUBJECT, OBJECT) if self._follows(field.name)]
        terms = [term for field in fields for term in terms_of(field, spellings)]
        terms += [*map(indexes.end_term, terms)]
        for grain in chain(self._named, self._speakers([terms]) if terms else ()):
            yield from self._names_in(grain, spellings)


def far_end(edge: Edge, node: str) -> str:
    return edge.target if edge.source == node else edge.source
