"""How much a node holds."""

from collections import Counter

from grainmesh_api.governance import SYSTEM_NAMESPACE
from grainmesh_node.node import Node
from grainmesh_node.storage.folder import size_bytes
from grainmesh_node.storage.namespace import namespaces


def sizes_of(node: Node) -> tuple[Counter[int], int]:
    """The grains in each slot, and the bytes on disk."""
    grains: Counter[int] = Counter()
    with node.in_use(), node.database.read() as snapshot:
        for reader in namespaces(snapshot):
            if reader.name != SYSTEM_NAMESPACE:
                grains[int.from_bytes(reader.prefix[:2])] += reader.load_state().total
    folder = node.folder
    return grains, sum(map(size_bytes, (folder.rocksdb, folder.text_index, folder.vector_index)))
