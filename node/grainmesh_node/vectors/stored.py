"""What RocksDB says that the vector index should hold."""

from collections.abc import Iterable, Iterator

import numpy as np

from grainmesh_node.storage import indexes, keys
from grainmesh_node.storage.namespace import NamespaceKeys, NamespaceReader
from grainmesh_node.storage.records import Model, decode_vectors

_TYPE_TERMS = indexes.type_term(0)[:1]  # every grain has exactly one

Entry = tuple[int, list[bytes], bool]
"""A grain's seq, the vectors that it should have, and whether it is current."""


def entries(
    source: NamespaceKeys, seqs: Iterable[int], model: Model, *, all_current: bool = False
) -> Iterator[Entry]:
    """With `all_current` the caller vouches for the records, which spares reading them."""
    for seq in seqs:
        vectors = source.vectors(seq)
        if not (vectors and vectors.model == model.id and vectors.chunks):
            yield seq, [], False
        elif all_current:
            yield seq, vectors.chunks, True
        elif record := source.record(seq):
            yield seq, vectors.chunks, record.superseded_by is None
        else:
            yield seq, [], False


def all_entries(reader: NamespaceReader, model: Model) -> Iterator[Entry]:
    """Those of a whole namespace that have a vector, in one pass over each kind of key."""
    superseded = reader.snapshot.items(reader.prefix + indexes.SUPERSEDED + _TYPE_TERMS)
    old = {indexes.seq_at(position) for position, _ in superseded}
    for number, value in reader.snapshot.items(reader.prefix + keys.VECTORS):
        seq, vectors = int.from_bytes(number), decode_vectors(value)
        if vectors.model == model.id and vectors.chunks:
            yield seq, vectors.chunks, seq not in old


def cosines(
    source: NamespaceKeys, seqs: Iterable[int], model: Model, vector: bytes
) -> dict[int, float]:
    """For each of those grains that has vectors, that of its nearest chunk."""
    owners: list[int] = []
    chunks: list[bytes] = []
    for seq in seqs:
        if (vectors := source.vectors(seq)) and vectors.model == model.id:
            owners += [seq] * len(vectors.chunks)
            chunks += vectors.chunks
    rows = np.frombuffer(b"".join(chunks), "<f4").reshape(-1, model.dimensions)
    query = np.frombuffer(vector, "<f4")
    found = np.vecdot(rows, query / np.sqrt(query.dot(query))) / np.sqrt(np.vecdot(rows, rows))
    return {seq: cosine for cosine, seq in sorted(zip(found.tolist(), owners, strict=True))}
