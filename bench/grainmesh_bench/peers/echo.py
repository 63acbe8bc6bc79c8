"""An empty grpcio server that echoes bytes. Its argument is its threads, or 0 for asyncio."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

METHOD = "/bench.Echo/Echo"


def _listen(server: Any, echo: Any) -> str:
    _, service, method = METHOD.split("/")
    handlers: dict[str, Any] = {method: grpc.unary_unary_rpc_method_handler(echo)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])
    return f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"


def _serve_with_threads(threads: int) -> None:
    server = grpc.server(ThreadPoolExecutor(threads))
    address = _listen(server, lambda request, _: request)
    server.start()
    print(address, flush=True)
    server.wait_for_termination()


async def _serve_with_asyncio() -> None:
    async def echo(request: bytes, _: object) -> bytes:
        return request

    server = grpc.aio.server()
    address = _listen(server, echo)
    await server.start()
    print(address, flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    if threads := int(sys.argv[1]):
        _serve_with_threads(threads)
    else:
        asyncio.run(_serve_with_asyncio())
