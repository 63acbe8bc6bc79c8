"""Tells a text that the model always refuses from a model that is failing."""

from itertools import accumulate, pairwise

from grainmesh_api.errors import Unavailable
from grainmesh_node.embedding.embedder import Embedder, Refused

_HARMLESS = ["probe"]
# Giving a text up is for good, so it must fail this often alone while the model takes another.
_REFUSALS_TO_GIVE_UP = 2


def embed_grains(embedder: Embedder, grains: list[list[str]]) -> list[list[bytes | None]]:
    """The vectors of each chunk of the first grains, at least one grain if there is any."""
    texts = [text for chunks in grains for text in chunks]
    ends = list(accumulate(map(len, grains)))
    vectors = embed_some(embedder, texts) if texts else []
    # A refusal may have cut the batch short within a grain.
    end = next((end for end in ends if end >= len(vectors)), 0)
    while len(vectors) < end:
        vectors += embed_some(embedder, texts[len(vectors) : end])
    return [vectors[start:stop] for start, stop in pairwise([0, *ends]) if stop <= end]


def embed_some(embedder: Embedder, texts: list[str]) -> list[bytes | None]:
    """The vectors of the first texts, at least one. None stands for a text that is given up."""
    alone = 0
    while alone < _REFUSALS_TO_GIVE_UP:
        try:
            vectors = embedder.embed(texts)
        except Refused:
            embedder.embed(_HARMLESS)
            alone += len(texts) == 1
            texts = texts[: (len(texts) + 1) // 2]
            continue
        if len(vectors) != len(texts):
            raise Unavailable(f"the model gave {len(vectors)} vectors for {len(texts)} texts")
        return list(vectors)
    return [None]
