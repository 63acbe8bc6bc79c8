"""The MCP stack with tools that do nothing, on the event loop. Its argument is the transport."""

import sys
import threading
from typing import Any

from mcp import types
from mcp.server import Server
from starlette.routing import Route

from grainmesh.mcp import http, stdio
from grainmesh_api.addresses import Address
from grainmesh_node.web import port

_TOOLS = [types.Tool(name=n, input_schema={"type": "object"}) for n in ("remember", "recall")]


async def _list(*_: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=_TOOLS)


async def _nothing(*_: object) -> types.CallToolResult:
    text = '{"hash":"","hashes":[],"hits":[]}'
    return types.CallToolResult(content=[types.TextContent(text=text)])


if __name__ == "__main__":
    server: Server[Any] = Server(
        "empty", on_list_tools=_list, on_call_tool=_nothing, get_tool_input_schema=lambda _: None
    )
    if sys.argv[1] == "stdio":
        stdio.start(server).result()
    else:
        route = Route(http.PATH, http.Stateless(server))
        opened = port.HttpPort(port.listen(Address("127.0.0.1", 0)), lambda: [route])
        print(opened.url + http.PATH, flush=True)
        threading.Event().wait()
