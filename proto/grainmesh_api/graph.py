"""The calls of GraphService and their results, as graph.proto describes them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from grainmesh_api import limits
from grainmesh_api.arguments import Address, between, described, text_of
from grainmesh_api.calls import Page, Read, Selection
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.grain import Grain
from grainmesh_api.values import Canonicalizer, wrong_kind

Direction = Literal["out", "in", "both"]
NodeKind = Literal["name", "entity", "grain", "hyperedge", "value"]
EdgeKind = Literal["belief", "link", "member", "about"]
Cut = Literal["limit", "per_node", "size", "work"]

DEFAULT_KINDS: tuple[EdgeKind, ...] = ("belief", "link", "member")
MAX_DEPTH = 32
WALK_DEPTH, WALK_EDGES, MAX_WALK_EDGES = 2, 1_000, 10_000
PATH_DEPTH, PATH_EDGES, MAX_PATH_EDGES = 6, 20_000, 100_000
PAGE_SIZE = 100

_text = text_of(limits.MAX_GRAIN_BYTES)


def _node_id(given: object) -> Any:
    if isinstance(given, Node | Grain):
        return given.id if isinstance(given, Node) else given.hash
    return _text(given)


def _object(given: object) -> Any:
    if isinstance(given, Mapping):
        return Canonicalizer().value(dict(given), depth=1)
    if not isinstance(given, str | Node | Grain):
        raise wrong_kind("text or a map", given)
    return _node_id(given)


def _selection(given: Selection | None) -> Selection:
    if given and given.type is not None:
        raise InvalidArgument("takes no type in a graph call; filter by `type` in `where`")
    return given or Selection()


NodeId = Annotated[str, described(_node_id, minLength=1)]
Relation = Annotated[str, _text]
PageSize = Annotated[int, between(1, limits.MAX_PAGE_RESULTS)]
EdgeSelection = Annotated[Selection, _selection]


class Node(msgspec.Struct, gc=False):
    """A name, a grain, or the structured object of a belief."""

    id: str
    kind: NodeKind
    depth: int
    hash: str | None = None
    grain: Grain | None = None
    cut: bool = False  # it may have edges that the walk did not read


class Edge(msgspec.Struct, gc=False):
    """What the grain at `hash` says about two nodes."""

    source: str
    relation: str
    target: str
    kind: EdgeKind
    hash: str
    grain: Grain | None = None


class Subgraph(msgspec.Struct):
    """What a walk reached, the nearest first. `cut` says why, if it left something out."""

    nodes: list[Node] = []
    edges: list[Edge] = []
    cut: Cut | None = None


class Path(Subgraph):
    """True if one was found. With `cut`, the search gave up, and there may be one all the same."""

    def __bool__(self) -> bool:
        return bool(self.nodes)


class Link(msgspec.Struct, gc=False):
    """One grain's reference to another. `grain` is the one that was not asked about."""

    source: str
    relation: str
    target: str
    grain: Grain


class Disagreement(msgspec.Struct):
    """Beliefs that give one subject and relation different objects for the same time."""

    subject: str
    relation: str
    beliefs: list[Grain]
    total: int


class ListTriples(Read[Page[Grain]]):
    subject: NodeId | None
    relation: Relation | None
    object: Annotated[Any, described(_object, type=["string", "object"], minLength=1)] | None
    exact_names: bool
    selection: EdgeSelection
    page_size: PageSize | None = None
    page_token: str = ""


class Walk(Read[Subgraph]):
    start: list[NodeId]
    depth: Annotated[int, between(0, MAX_DEPTH)] | None
    limit: Annotated[int, between(1, MAX_WALK_EDGES)] | None
    per_node: Annotated[int, between(1, MAX_WALK_EDGES)] | None
    direction: Direction | None
    relations: list[Relation]
    through: list[EdgeKind]
    exact_names: bool
    selection: EdgeSelection

    def check(self) -> None:
        if not self.start:
            raise InvalidArgument("needs a name or an address", reason="ERR_EMPTY", field="start")
        if sum(len(name.encode()) for name in self.start) > limits.MIB:
            raise limits.exceeded("is longer than the limit of 1 MiB in all", "start")


class FindPath(Read[Path]):
    source: NodeId
    target: NodeId
    max_depth: Annotated[int, between(1, MAX_DEPTH)] | None
    limit: Annotated[int, between(1, MAX_PATH_EDGES)] | None
    direction: Direction | None
    relations: list[Relation]
    through: list[EdgeKind]
    exact_names: bool
    selection: EdgeSelection


class ListLinks(Read[Page[Link]]):
    hash: Address
    direction: Direction | None
    relations: list[Relation]
    selection: EdgeSelection
    page_size: PageSize | None = None
    page_token: str = ""


class ListConflicts(Read[Page[Disagreement]]):
    subject: NodeId | None
    relation: Relation | None
    exact_names: bool
    selection: EdgeSelection
    page_size: PageSize | None = None
    page_token: str = ""
