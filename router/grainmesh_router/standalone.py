"""A router and a node in one process: what `grainmesh serve` runs."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from grainmesh_api.messages import SERVICE
from grainmesh_node.node import Node
from grainmesh_node.rpc.server import Server
from grainmesh_node.rpc.service import NodeService
from grainmesh_router.router import Router
from grainmesh_router.topology import OneNode

DEFAULT_PORT = 7410


@contextmanager
def serve(
    path: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    embedder: str | None = None,
    qdrant_url: str | None = None,
) -> Iterator[str]:
    """Serves a data folder for the length of the block, and gives the address. Port 0 picks one."""
    server = Server(host, port)
    with ExitStack() as stack:
        stack.callback(server.stop)
        node = Node(path, embedder=embedder, qdrant_url=qdrant_url)
        stack.callback(node.close)
        service = NodeService(node)
        router = Router(OneNode(service.invoke))
        stack.callback(router.close)

        def invoke(method: str, request: bytes) -> bytes:
            return (router if method in SERVICE.methods_by_name else service).invoke(
                method, request
            )

        server.start(invoke)
        stack.callback(server.stop)  # again, so that calls drain before the node closes
        yield server.address
