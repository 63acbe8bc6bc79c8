"""The tool that follows beliefs and links."""

from typing import Any

from grainmesh import graph
from grainmesh.mcp.results import DEFAULT_CHARS, of_grains, of_name, present
from grainmesh.mcp.tool import Tool
from grainmesh.mcp.tools.arguments import Count, Map
from grainmesh.operations import Steps
from grainmesh_api.calls import Page
from grainmesh_api.graph import PATH_DEPTH, WALK_DEPTH, Direction, Disagreement, Link, Subgraph

_MAX_DISAGREEING = 10


def _edges(found: Subgraph) -> Map:
    edges = [[*map(of_name, (e.source, e.relation, e.target)), e.hash] for e in found.edges]
    return {"edges": edges} | present(cut=found.cut)


def _walk(
    namespace: str,
    start: str,
    depth: int = WALK_DEPTH,
    direction: Direction = "both",
    relation: str | None = None,
    k: Count = 50,
) -> Steps[Map]:
    """the edges around a name or hash, as [source, relation, target, hash]"""
    options: Map = {"depth": depth, "direction": direction, "relations": relation, "limit": k}
    return _edges((yield from graph.walk(start, **options, namespace=namespace)))


def _path(namespace: str, start: str, end: str, depth: int = PATH_DEPTH) -> Steps[Map]:
    """a shortest connection"""
    return _edges((yield from graph.path(start, end, max_depth=depth, namespace=namespace)))


def _triples(
    namespace: str,
    subject: str | None = None,
    relation: str | None = None,
    object: str | None = None,
    k: Count = 20,
) -> Steps[Map]:
    """beliefs with these parts, following aliases"""
    page: Page[Any] = yield graph.triples(
        subject, relation, object, page_size=k, namespace=namespace
    )
    return {"beliefs": of_grains(page.items)} | present(more=bool(page.next_token))


def _links(namespace: str, start: str, direction: Direction = "both", k: Count = 50) -> Steps[Map]:
    """what a hash was derived from or cites, and what cites it"""
    page: Page[Link] = yield graph.links(
        start, direction=direction, page_size=k, namespace=namespace
    )
    links = [[link.source, of_name(link.relation), link.target] for link in page.items]
    return {"links": links} | present(more=bool(page.next_token))


def _conflicts(
    namespace: str, subject: str | None = None, relation: str | None = None, k: Count = 10
) -> Steps[Map]:
    """beliefs that disagree"""
    page: Page[Disagreement] = yield graph.conflicts(
        subject, relation, page_size=k, namespace=namespace
    )
    sets = [
        {
            "beliefs": of_grains(found.beliefs[:_MAX_DISAGREEING], DEFAULT_CHARS // k),
            "total": found.total,
        }
        for found in page.items
    ]
    return {"conflicts": sets} | present(more=bool(page.next_token))


GRAPH = Tool(
    "graph",
    "Explore how memories connect. A belief is an edge from its subject to its object.",
    {"walk": _walk, "path": _path, "triples": _triples, "links": _links, "conflicts": _conflicts},
    reads_only=True,
)
