"""The paths that every server has. They need no token, and show nobody's names."""

import functools
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from grainmesh_node.rpc.server import Server

if TYPE_CHECKING:
    from grainmesh_node.telemetry.prometheus import Page


async def _alive(_: Request) -> Response:
    return PlainTextResponse("alive\n")


def routes(role: str, server: Server) -> list[Route]:
    async def ready(_: Request) -> Response:
        return PlainTextResponse(*(("ready\n", 200) if server.ready else ("not ready\n", 503)))

    @functools.cache
    def page() -> Page:
        from grainmesh_node.telemetry.prometheus import Page

        return Page(role)

    def metrics(_: Request) -> Response:  # on a thread, so that a slow disk holds up no probe
        return Response(page().render(), media_type=page().content_type)

    return [Route("/healthz", _alive), Route("/readyz", ready), Route("/metrics", metrics)]
