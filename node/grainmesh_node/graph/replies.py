"""Fits nodes, edges and their grains into one reply."""

from itertools import chain

from grainmesh_api import limits
from grainmesh_api.grain import Grain
from grainmesh_api.graph import Edge, Node, Subgraph

# What a reply takes beside blobs and names.
_GRAIN_BYTES = 400
_EDGE_BYTES = 90
_NODE_BYTES = 24


def weight(grain: Grain) -> int:
    return len(grain.blob) + _GRAIN_BYTES


def node_bytes(node: Node) -> int:
    return len(node.id.encode()) + len(node.hash or "") + _NODE_BYTES


def edge_bytes(edge: Edge) -> int:
    return len(f"{edge.source}{edge.relation}{edge.target}".encode()) + _EDGE_BYTES


def trim_grains(found: Subgraph, outline_bytes: int, max_reply_bytes: int) -> None:
    """Each grain is sent once, while there is room. A client reads the rest by their addresses.

    So the nodes and edges are the same in every view of the grains, embedded or not.
    """
    room_bytes = max_reply_bytes * (1 - outline_bytes / limits.MAX_REPLY_BYTES)
    sent: set[str] = set()
    parts: chain[Node | Edge] = chain(found.nodes, found.edges)
    for part in parts:
        if grain := part.grain:
            if grain.hash in sent or (size_bytes := weight(grain)) > room_bytes:
                part.grain = None
            else:
                sent.add(grain.hash)
                room_bytes -= size_bytes
