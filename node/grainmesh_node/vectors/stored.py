"""What RocksDB says that the vector index should hold."""

from collections.abc import Iterable, Iterator

from grainmesh_node.storage.namespace import NamespaceKeys
from grainmesh_node.storage.records import Model

Entry = tuple[int, bytes | None, bool]
"""A grain's seq, its vector or None if it should have none, and whether it is current."""


def entries(
    source: NamespaceKeys, seqs: Iterable[int], model: Model, *, all_current: bool = False
) -> Iterator[Entry]:
    """With `all_current` the caller vouches for the records, which spares reading them."""
    for seq in seqs:
        vectors = source.vectors(seq)
        if not (vectors and vectors.model == model.id and vectors.chunks):
            yield seq, None, False
        elif all_current:
            yield seq, vectors.chunks[0], True
        elif record := source.record(seq):
            yield seq, vectors.chunks[0], record.superseded_by is None
        else:
            yield seq, None, False
