"""The reindex command."""

import click

from grainmesh.cli.options import embedder_option, folder_option, json_option, qdrant_option
from grainmesh.cli.store import require_store
from grainmesh.cli.text import counted, print_json, say


@click.command()
@folder_option
@embedder_option
@qdrant_option
@json_option
def reindex(data: str, embedder: str | None, qdrant_url: str | None, as_json: bool) -> None:
    """Rebuild the search indexes, or change the model.

    Another --embedder replaces every vector, also those that callers gave.
    """
    from grainmesh.cli.progress import wait_for_vectors
    from grainmesh.client import Client
    from grainmesh_node.node import Node

    require_store(data)
    with Client(Node(data, embedder=embedder, qdrant_url=qdrant_url, reindex=True)) as db:
        namespaces = db.namespaces()
        wait_for_vectors(db, (namespace.name for namespace in namespaces))
        model = db.describe()
    grains = sum(namespace.grains + namespace.superseded for namespace in namespaces)
    if as_json:
        print_json({"grains": grains, "embedder": model.embedder, "dimensions": model.dimensions})
    else:
        size = f" ({model.dimensions} dimensions)" if model.dimensions else ""
        say(f"Reindexed {counted(grains, 'grain')}. Embedder: {model.embedder}{size}.")
