"""MCP over streamable HTTP, with the store in the server's process."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from grainmesh_bench.interfaces.mcp_client import calling
from grainmesh_bench.interfaces.scene import Caller, Scene
from grainmesh_bench.peers.children import serving
from grainmesh_router.local.processes import GRAINMESH


@contextmanager
def connect(scene: Scene) -> Iterator[Caller]:
    options = ("--data", scene.folder / "mcp-http", "--embedder=none", "--http", "--port=0")
    with serving([*GRAINMESH, "mcp", *options]) as url, calling(url) as caller:
        yield caller


@contextmanager
def connect_empty(_: Scene) -> Iterator[Caller]:
    command = [sys.executable, "-m", "grainmesh_bench.interfaces.empty_mcp", "http"]
    with serving(command) as url, calling(url) as caller:
        yield caller
