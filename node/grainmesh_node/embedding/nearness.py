"""How near two texts must be to count as related, which differs from model to model."""

import numpy as np

from grainmesh_node.embedding.embedder import Embedder

_UNRELATED = (
    "The invoice was paid on Tuesday",
    "Glaciers carve deep valleys",
    "She tuned the old violin",
    "The compiler rejected the patch",
    "Bees dance to give directions",
    "Parliament raised the voting age",
    "Knead the dough until it is smooth",
    "The goalkeeper broke a finger",
)
_RELATED = 0.2  # of the way from the cosine of unrelated texts to 1


def least_related_cosine(embedder: Embedder) -> float:
    """Some models give unrelated texts a cosine near 0, and others one above 0.7."""
    vectors = np.array([np.frombuffer(vector, "<f4") for vector in embedder.embed(_UNRELATED)])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    unrelated = float(np.median((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]))
    return unrelated + _RELATED * (1 - unrelated)
