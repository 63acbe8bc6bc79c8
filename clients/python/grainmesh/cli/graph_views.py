"""The results of `grainmesh graph`, as tables and as JSON."""

from typing import Any

import msgspec

from grainmesh.cli import tables
from grainmesh_api.documents import of_grain
from grainmesh_api.grain import Grain
from grainmesh_api.graph import Disagreement, Edge, Link, Node, Subgraph

_SHORT_ADDRESS = 12


def _of_part(part: Node | Edge | Link) -> dict[str, Any]:
    return msgspec.structs.asdict(part) | {"grain": of_grain(part.grain) if part.grain else None}


def of_subgraph(found: Subgraph) -> dict[str, Any]:
    nodes, edges = ([_of_part(part) for part in parts] for parts in (found.nodes, found.edges))
    return {"nodes": nodes, "edges": edges, "cut": found.cut}


def of_link(link: Link) -> dict[str, Any]:
    return _of_part(link)


def of_disagreement(found: Disagreement) -> dict[str, Any]:
    return msgspec.structs.asdict(found) | {"beliefs": [of_grain(g) for g in found.beliefs]}


def _name(node: Node, edge: Edge) -> str:
    if node.kind == "value" and edge.grain:
        return tables.shown("object", edge.grain.fields["object"])
    if node.kind in ("grain", "hyperedge") and node.grain:
        kind = node.grain.type if node.kind == "grain" else node.kind
        return f"[{kind} {node.id[:_SHORT_ADDRESS]}] {tables.headline(node.grain)}"
    return node.id


def show_edges(found: Subgraph) -> None:
    nodes = {node.id: node for node in found.nodes}

    def row(edge: Edge) -> tuple[str, tables.Summary]:
        source, target = nodes[edge.source], nodes[edge.target]
        said = f"{_name(source, edge)} -{edge.relation}-> {_name(target, edge)}"
        return str(min(source.depth, target.depth) + 1), tables.Summary(said, {}, edge.hash)

    tables.show_summaries(("hop", "edge"), map(row, found.edges))


def show_beliefs(beliefs: list[Grain]) -> None:
    tables.show_grains("newest", ((str(n), belief) for n, belief in enumerate(beliefs, 1)))


def show_links(links: list[Link]) -> None:
    def row(link: Link) -> tuple[str, tables.Summary]:
        fields = {"relation": link.relation, "type": link.grain.type}
        if link.grain.verification_status != "unverified":
            fields["verification_status"] = link.grain.verification_status
        remark = "superseded" if link.grain.superseded_by else ""
        summary = tables.Summary(tables.headline(link.grain), fields, link.grain.hash, remark)
        return "out" if link.grain.hash == link.target else "in", summary

    tables.show_summaries(("link", "grain"), map(row, links))


def show_disagreements(found: list[Disagreement]) -> None:
    rows = ((str(n), belief) for n, one in enumerate(found, 1) for belief in one.beliefs)
    tables.show_grains("conflict", rows)
