"""The HTTP/JSON API: it turns JSON into the requests of the gRPC methods, and the replies back."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

    from grainmesh_node.rpc.server import Server


def api(server: Server) -> list[BaseRoute]:
    """With its console. The port calls this at its first connection, so no start is slower."""
    from grainmesh_router import console
    from grainmesh_router.gateway.app import Gateway

    return [Gateway(server), *console.routes()]
