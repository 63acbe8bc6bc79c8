"""A server's HTTP stack with a handler that only reads the body, on the event loop."""

import threading

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from grainmesh_api.addresses import Address
from grainmesh_node.web import port


async def _nothing(request: Request) -> Response:
    await request.body()
    return Response(b'{"hash":"","hashes":[],"hits":[]}', media_type="application/json")


if __name__ == "__main__":
    route = Route("/api/memories/{namespace}/{call}", _nothing, methods=["POST"])
    print(port.HttpPort(port.listen(Address("127.0.0.1", 0)), lambda: [route]).url, flush=True)
    threading.Event().wait()
