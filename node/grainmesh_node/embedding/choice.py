"""Matches the embedder that was asked for with the model of the store's vectors."""

import os

from grainmesh_api.errors import InvalidArgument
from grainmesh_node.embedding import sources
from grainmesh_node.embedding.embedder import Embedder
from grainmesh_node.storage.records import NO_EMBEDDER, Model


def load_embedder(asked: str | None, stored: Model | None) -> Embedder | None:
    """Unless told otherwise, a store goes on with its own model, and a new one gets the default."""
    source = asked or (stored.source if stored else sources.DEFAULT_SOURCE)
    return None if source == NO_EMBEDDER else sources.load(source)


def wanted_model(embedder: Embedder | None, stored: Model | None, reindex: bool) -> Model | None:
    """The model that the store should have. Only a reindex may replace its vectors."""
    if embedder is None:
        return None if reindex and stored and stored.source != NO_EMBEDDER else stored
    space = (embedder.identity, embedder.dimensions)
    if stored and (stored.identity, stored.dimensions) == space:
        return Model(stored.id, embedder.source, *space)
    if stored and not reindex:
        made_by = "its callers" if stored.source == NO_EMBEDDER else stored.source
        raise InvalidArgument(
            f"the store has vectors of {stored.dimensions} dimensions from {made_by}, which cannot "
            f"be compared with those of {embedder.source} ({embedder.dimensions} dimensions). Name "
            "no embedder to keep them, or replace them with `grainmesh reindex --data DIR "
            f"--embedder {embedder.source}`",
            reason="ERR_MODEL_MISMATCH",
            field="embedder",
        )
    return Model(os.urandom(8), embedder.source, *space)
