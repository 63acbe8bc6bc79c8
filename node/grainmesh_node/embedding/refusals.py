"""Tells a text that the model always refuses from a model that is failing."""

from grainmesh_api.errors import Unavailable
from grainmesh_node.embedding.embedder import Embedder, Refused

_HARMLESS = ["probe"]
# Giving a text up is for good, so it must fail this often alone while the model takes another.
_REFUSALS_TO_GIVE_UP = 2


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
