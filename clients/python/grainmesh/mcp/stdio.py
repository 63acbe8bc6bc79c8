"""Serves one client on standard input and output."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from mcp.server import Server
from mcp.server.stdio import stdio_server


def start(server: Server[Any]) -> Future[None]:
    """Gives the session's end. It runs on a thread, since no signal can end its read of the input.

    From the return on, whatever else this process or a child prints goes to standard error.
    """
    claimed, ended = threading.Event(), Future[None]()

    async def serve() -> None:
        async with stdio_server() as (incoming, outgoing):
            claimed.set()
            await server.run(incoming, outgoing, server.create_initialization_options())

    def run() -> None:
        try:
            with suppress(BrokenPipeError):  # the client has gone
                asyncio.run(serve())
        except BaseException as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)
        claimed.set()

    threading.Thread(target=run, name="grainmesh-stdio", daemon=True).start()
    claimed.wait()
    return ended
