"""The shortest path, searched from both ends.

The two sides read edges in step, and the one that first completes a level goes deeper. So a hub
on one side costs no more than what the other side reads.
"""

from collections.abc import Iterator
from itertools import cycle

from grainmesh_api import graph, limits
from grainmesh_api.graph import Direction, Edge, Node, Path
from grainmesh_node.graph.edges import Edges, far_end, in_turn
from grainmesh_node.graph.replies import edge_bytes, node_bytes, trim_grains
from grainmesh_node.graph.view import OutOfWork, View
from grainmesh_node.graph.walks import MAX_READS
from grainmesh_node.storage.namespace import NamespaceReader

_REVERSED: dict[Direction | None, Direction] = {"out": "in", "in": "out"}


class _Side:
    def __init__(self, edges: Edges, start: Node) -> None:
        self._edges = edges
        self.reached: dict[str, tuple[Node, Edge | None]] = {start.id: (start, None)}
        self.depth = -1  # every node up to this far is reached
        self.level = [start]  # those one further, so far
        self.deepen()

    def deepen(self) -> None:
        self.depth += 1
        self.steps, self.level = in_turn([self._from(node) for node in self.level]), []

    def _from(self, node: Node) -> Iterator[tuple[str, Edge]]:
        return ((far_end(edge, node.id), edge) for edge in self._edges.at(node))

    def reach(self, end: str, edge: Edge) -> None:
        self.level.append(node := self._edges.node_at(edge, end, self.depth + 1))
        self.reached[end] = node, edge

    def is_sure_of(self, node: str) -> bool:
        return node in self.reached and self.reached[node][0].depth <= self.depth

    def way_back(self, end: str) -> tuple[list[Node], list[Edge]]:
        nodes, edges = [self.reached[end][0]], []
        while edge := self.reached[nodes[-1].id][1]:
            edges.append(edge)
            nodes.append(self.reached[far_end(edge, nodes[-1].id)][0])
        return nodes, edges


def find_path(reader: NamespaceReader, call: graph.FindPath) -> Path:
    try:
        path = _search(View(reader, call.selection, call.exact_names, 2 * MAX_READS), call)
    except OutOfWork:
        return Path(cut="work")
    size_bytes = sum(map(node_bytes, path.nodes)) + sum(map(edge_bytes, path.edges))
    if size_bytes > limits.MAX_REPLY_BYTES:
        return Path(cut="size")
    trim_grains(path, size_bytes, call.max_reply_bytes)
    return path


def _search(view: View, call: graph.FindPath) -> Path:
    source, target = view.named(call.source), view.named(call.target)
    ahead, behind = (
        _Side(Edges(view, direction, call.relations, call.through), view.node(start, 0))
        for start, direction in ((source, call.direction), (target, _REVERSED.get(call.direction)))
    )
    if source == target:
        return _through(source, ahead, behind)
    edges_left = call.limit or graph.PATH_EDGES
    for side, other in cycle(((ahead, behind), (behind, ahead))):
        # No path is as short as the two depths together, so one that is an edge longer is best.
        if step := next(side.steps, None):
            if not edges_left:
                return Path(cut="limit")
            edges_left -= 1
            if (end := step[0]) not in side.reached:
                side.reach(*step)
                if other.is_sure_of(end):
                    return _through(end, ahead, behind)
        elif not side.level or side.depth + other.depth + 1 == (call.max_depth or graph.PATH_DEPTH):
            break
        elif met := [node.id for node in side.level if node.id in other.reached]:
            return _through(met[0], ahead, behind)
        else:
            side.deepen()
    return Path()


def _through(middle: str, ahead: _Side, behind: _Side) -> Path:
    (first, before), (last, after) = ahead.way_back(middle), behind.way_back(middle)
    nodes = first[::-1] + last[1:]
    for depth, node in enumerate(nodes):
        node.depth = depth
    return Path(nodes, before[::-1] + after)
