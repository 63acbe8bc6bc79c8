"""MCP over stdio, with the store in the server's process."""

import sys
from contextlib import AbstractContextManager

from mcp import StdioServerParameters

from grainmesh_bench.interfaces.mcp_client import calling
from grainmesh_bench.interfaces.scene import Caller, Scene
from grainmesh_router.local.processes import child_environment


def _started(*arguments: str) -> AbstractContextManager[Caller]:
    command, environment = ["-m", *arguments], child_environment()
    return calling(StdioServerParameters(command=sys.executable, args=command, env=environment))


def connect(scene: Scene) -> AbstractContextManager[Caller]:
    return _started("grainmesh", "mcp", f"--data={scene.folder / 'mcp-stdio'}", "--embedder=none")


def connect_empty(_: Scene) -> AbstractContextManager[Caller]:
    return _started("grainmesh_bench.interfaces.empty_mcp", "stdio")
