"""The asyncio client. It has the methods of `grainmesh.Client`, to be awaited."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar

from grainmesh import client, operations
from grainmesh.operations import Steps, as_method
from grainmesh_api.calls import Call, Page

P = ParamSpec("P")
R = TypeVar("R")


class Backend(Protocol):
    async def call(self, call: Call[R]) -> R: ...

    async def close(self) -> None: ...


def _awaitable(
    operation: Callable[P, Steps[R]],
) -> Callable[Concatenate["Client", P], Coroutine[Any, Any, R]]:
    async def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> R:
        steps, result = operation(*args, **kwargs), None
        try:
            while True:
                result = await self._backend.call(steps.send(result))
        except StopIteration as stop:
            value: R = stop.value
            return value

    return as_method(operation, method)


def _paged(
    operation: Callable[P, Call[Page[R]]],
) -> Callable[Concatenate["Client", P], AsyncIterator[R]]:
    async def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[R]:
        call: Call[Page[R]] | None = operation(*args, **kwargs)
        while call:
            page = await self._backend.call(call)
            for item in page.items:
                yield item
            call = operations.next_page(call, page)

    return as_method(operation, method)


class Client:
    """A store for the tasks of one event loop. An async context manager."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    add = _awaitable(operations.add)
    add_batch = _awaitable(operations.add_batch)
    put_blob = _awaitable(operations.put_blob)
    supersede = _awaitable(operations.supersede)
    forget = _awaitable(operations.forget)
    get = _awaitable(operations.get)
    get_many = _awaitable(operations.get_many)
    history = _awaitable(operations.history)
    recall = _awaitable(operations.recall)
    scan = _paged(operations.scan)
    watch = _paged(operations.watch)
    count = _awaitable(operations.count)
    namespaces = _awaitable(operations.namespaces)
    flush = _awaitable(operations.flush)
    describe = _awaitable(operations.describe)
    export_transfers = _paged(operations.export_transfers)
    import_transfers = _awaitable(operations.import_transfers)

    async def close(self) -> None:
        await self._backend.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        """`await connect(...)` reads naturally, and gives the same client."""
        return self.__aenter__().__await__()


class _InThreads:
    def __init__(self, blocking: client.Client) -> None:
        self._blocking = blocking

    async def call(self, call: Call[R]) -> R:
        return await asyncio.to_thread(self._blocking._backend.call, call)

    async def close(self) -> None:
        await asyncio.to_thread(self._blocking.close)


def open(
    path: str | os.PathLike[str], *, embedder: str | None = None, qdrant_url: str | None = None
) -> Client:
    """As `grainmesh.open`. Opening blocks; the calls then run in threads."""
    return Client(_InThreads(client.open(path, embedder=embedder, qdrant_url=qdrant_url)))


def connect(
    address: str | Sequence[str] = client.DEFAULT_ADDRESS,
    token: str | None = None,
    *,
    timeout: float = client.DEFAULT_TIMEOUT_S,
) -> Client:
    """As `grainmesh.connect`. Calls that tasks make at the same time share round trips."""
    from grainmesh.remote.nonblocking import Connection

    return Client(Connection(address, token, timeout))
