"""A walk, breadth first. The nodes of a level give one edge each in turn, so a hub takes no more
than its share of the limit, and its other edges are never read.
"""

from collections.abc import Iterator

from grainmesh_api import graph, limits
from grainmesh_api.graph import Edge, Node, Subgraph
from grainmesh_node.graph.edges import Edges, far_end, in_turn
from grainmesh_node.graph.replies import edge_bytes, node_bytes, trim_grains
from grainmesh_node.graph.view import OutOfWork, View
from grainmesh_node.storage.namespace import NamespaceReader

MAX_READS = 100_000  # of grains, the many that a filter or a time rules out included


def walk(reader: NamespaceReader, call: graph.Walk) -> Subgraph:
    walker = _Walker(View(reader, call.selection, call.exact_names, MAX_READS), call)
    try:
        walker.run()
    except OutOfWork:
        walker.found.cut = "work"
    walker.found.nodes = list(walker.nodes.values())
    trim_grains(walker.found, walker.size_bytes, call.max_reply_bytes)
    return walker.found


class _Walker:
    def __init__(self, view: View, call: graph.Walk) -> None:
        self._view = view
        self._call = call
        self._depth = graph.WALK_DEPTH if call.depth is None else call.depth
        self._seen: set[tuple[str, ...]] = set()
        self.nodes: dict[str, Node] = {}
        self.found = Subgraph()
        self.size_bytes = 0

    def run(self) -> None:
        call, view, found = self._call, self._view, self.found
        starts = dict.fromkeys([view.named(text) for text in call.start])
        edges = Edges(view, call.direction, call.relations, call.through)
        level = [self._reach(view.node(start, 0)) for start in starts]
        self.size_bytes = sum(map(node_bytes, level))
        for depth in range(1, self._depth + 1):
            steps, level = in_turn([self._new_edges(edges, node) for node in level]), []
            for end, edge in steps:
                if len(found.edges) == (call.limit or graph.WALK_EDGES):
                    found.cut = "limit"
                    return
                node = None if end in self.nodes else edges.node_at(edge, end, depth)
                size_bytes = edge_bytes(edge) + (node_bytes(node) if node else 0)
                if self.size_bytes + size_bytes > limits.MAX_REPLY_BYTES:
                    found.cut = "size"
                    return
                self.size_bytes += size_bytes
                found.edges.append(edge)
                if node:
                    level.append(self._reach(node))

    def _reach(self, node: Node) -> Node:
        node.cut = node.depth < self._depth and node.kind != "value"  # until its edges are read
        self.nodes[node.id] = node
        return node

    def _new_edges(self, edges: Edges, node: Node) -> Iterator[tuple[str, Edge]]:
        seen, taken = self._seen, 0
        for edge in edges.at(node):
            key = (edge.hash, edge.kind, edge.relation, edge.target)
            if key not in seen:
                if taken == self._call.per_node:
                    self.found.cut = "per_node"
                    return
                seen.add(key)
                taken += 1
                yield far_end(edge, node.id), edge
        node.cut = False
