"""The SDK's methods for the graph, in the form of operations.py."""

from collections.abc import Collection, Mapping
from typing import Any

from grainmesh.arguments import Named, read_of
from grainmesh.operations import Steps, When, get_many
from grainmesh_api import graph
from grainmesh_api.calls import Call, Consistency, Page
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.filters import Where
from grainmesh_api.grain import Grain
from grainmesh_api.graph import Direction, Disagreement, Edge, EdgeKind, Link, Node, Path, Subgraph
from grainmesh_api.inputs import selection_of
from grainmesh_api.values import DEFAULT_NAMESPACE

Place = str | Grain | Node  # a name, an address, or what has one
Texts = str | Collection[str] | None


def _listed(given: Any, field: str) -> Any:
    """One item stands for a list of it. On the wire an empty list means all, so it is refused."""
    if isinstance(given, str | Grain | Node):
        return [given]
    if isinstance(given, Collection) and not given:
        raise InvalidArgument("is empty, so nothing would match", reason="ERR_EMPTY", field=field)
    return [] if given is None else given


def _fill_in(found: Subgraph, consistency: Consistency, namespace: str) -> Steps[None]:
    """A reply has each grain once, and only as many as fit."""
    parts: list[Node | Edge] = [*found.nodes, *found.edges]
    if bare := [part for part in parts if part.hash and not part.grain]:
        grains = {part.hash: part.grain for part in parts if part.grain}
        unsent = list({part.hash for part in bare if part.hash and part.hash not in grains})
        read = yield from get_many(unsent, consistency=consistency, namespace=namespace)
        known = grains | dict(zip(unsent, read, strict=True))
        for part in bare:
            part.grain = known[part.hash]


def triples(
    subject: Place | None = None,
    relation: str | None = None,
    object: Place | Mapping[str, Any] | None = None,
    *,
    exact_names: bool = False,
    where: Where | None = None,
    valid_at: When | None = None,
    known_at: When | None = None,
    include_superseded: bool = False,
    include_expired: bool = False,
    include_retracted: bool = False,
    page_size: int = graph.PAGE_SIZE,
    consistency: Consistency = "linearizable",
    namespace: str = DEFAULT_NAMESPACE,
) -> Call[Page[Grain]]:
    """Iterates over the beliefs with that subject, relation and object, newest first.

    An entity is found under its name and its aliases, unless `exact_names` is set.
    """
    selection = selection_of(
        None, where, include_superseded, valid_at, known_at, include_expired, include_retracted
    )
    asked = (subject, relation, object, exact_names, selection, page_size)
    call: graph.ListTriples = read_of(graph.ListTriples, consistency, namespace, *asked)
    return call


def walk(
    start: Place | Collection[Place],
    *,
    depth: int = graph.WALK_DEPTH,
    direction: Direction = "both",
    relations: Texts = None,
    through: EdgeKind | Collection[EdgeKind] | None = None,
    limit: int = graph.WALK_EDGES,
    per_node: int | None = None,
    exact_names: bool = False,
    where: Where | None = None,
    valid_at: When | None = None,
    known_at: When | None = None,
    include_superseded: bool = False,
    include_expired: bool = False,
    include_retracted: bool = False,
    consistency: Consistency = "linearizable",
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[Subgraph]:
    """The nodes and edges within `depth` hops of names or grains, the nearest first.

    It takes at most `limit` edges, and `per_node` from one node; `cut` tells if that left any out.
    `through` chooses among belief, link, member and about edges; by default the first three.
    """
    selection = selection_of(
        None, where, include_superseded, valid_at, known_at, include_expired, include_retracted
    )
    steps = (direction, _listed(relations, "relations"), _listed(through, "through"))
    asked = (_listed(start, "start"), depth, limit, per_node, *steps, exact_names, selection)
    found: Subgraph = yield read_of(graph.Walk, consistency, namespace, *asked)
    yield from _fill_in(found, consistency, namespace)
    return found


def path(
    source: Place,
    target: Place,
    *,
    max_depth: int = graph.PATH_DEPTH,
    direction: Direction = "both",
    relations: Texts = None,
    through: EdgeKind | Collection[EdgeKind] | None = None,
    limit: int = graph.PATH_EDGES,
    exact_names: bool = False,
    where: Where | None = None,
    valid_at: When | None = None,
    known_at: When | None = None,
    include_superseded: bool = False,
    include_expired: bool = False,
    include_retracted: bool = False,
    consistency: Consistency = "linearizable",
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[Path]:
    """A path with the fewest edges. It is false if none was found.

    After looking at `limit` edges the search gives up, and sets `cut`.
    """
    selection = selection_of(
        None, where, include_superseded, valid_at, known_at, include_expired, include_retracted
    )
    steps = (direction, _listed(relations, "relations"), _listed(through, "through"))
    asked = (source, target, max_depth, limit, *steps, exact_names, selection)
    found: Path = yield read_of(graph.FindPath, consistency, namespace, *asked)
    yield from _fill_in(found, consistency, namespace)
    return found


def links(
    hash: Named,
    *,
    direction: Direction = "both",
    relations: Texts = None,
    where: Where | None = None,
    valid_at: When | None = None,
    known_at: When | None = None,
    include_superseded: bool = False,
    include_expired: bool = False,
    include_retracted: bool = False,
    page_size: int = graph.PAGE_SIZE,
    consistency: Consistency = "linearizable",
    namespace: str = DEFAULT_NAMESPACE,
) -> Call[Page[Link]]:
    """Iterates over a grain's links to others, and then those of others to it, newest first.

    A link's relation is its `relation_type`, or else its field, such as "premises".
    """
    selection = selection_of(
        None, where, include_superseded, valid_at, known_at, include_expired, include_retracted
    )
    asked = (hash, direction, _listed(relations, "relations"), selection, page_size)
    call: graph.ListLinks = read_of(graph.ListLinks, consistency, namespace, *asked)
    return call


def conflicts(
    subject: Place | None = None,
    relation: str | None = None,
    *,
    exact_names: bool = False,
    where: Where | None = None,
    valid_at: When | None = None,
    known_at: When | None = None,
    page_size: int = graph.PAGE_SIZE,
    consistency: Consistency = "linearizable",
    namespace: str = DEFAULT_NAMESPACE,
) -> Call[Page[Disagreement]]:
    """Iterates over the sets of current beliefs that disagree on one subject and relation."""
    selection = selection_of(None, where, False, valid_at, known_at)
    asked = (subject, relation, exact_names, selection, page_size)
    call: graph.ListConflicts = read_of(graph.ListConflicts, consistency, namespace, *asked)
    return call
