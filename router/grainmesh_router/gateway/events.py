"""Watch as server-sent events. An event's id is its cursor, so a client resumes by itself."""

import asyncio
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from typing import Any

import msgspec
from starlette.types import Receive

from grainmesh_api.errors import Error, InvalidArgument
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_router.gateway import problems, replies
from grainmesh_router.gateway.exchange import Exchange, parse
from grainmesh_router.gateway.replies import Asked
from grainmesh_router.gateway.threads import Threads

HEARTBEAT_S = 15.0  # proxies hang up on a stream that is silent for long

_HEADERS = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]


def arguments_of(exchange: Exchange) -> dict[str, Any]:
    """What the body of a request for changes would hold."""
    given: dict[str, Any] = {}
    for name, text in exchange.query():
        if name == "kinds":
            given.setdefault(name, []).append(text)
        elif name in given:
            raise InvalidArgument("is given twice", field=name[:80])
        else:
            try:
                given[name] = parse(text) if name == "where" else text
            except InvalidArgument as error:
                raise error.within(name) from None
    if last := exchange.headers.get("last-event-id"):
        given["cursor"] = last
    return given


def events_of(serialized: bytes, asked: Asked) -> bytes:
    page, events = pb.WatchResponse.FromString(serialized), []
    for change in page.changes:
        data = msgspec.json.encode(replies.document_of(change, asked))
        events.append(b"id: %b\ndata: %b\n\n" % (change.cursor.encode(), data))
    if not events or page.changes[-1].cursor != page.cursor:
        data = msgspec.json.encode({"cursor": page.cursor})
        events.append(b"event: cursor\nid: %b\ndata: %b\n\n" % (page.cursor.encode(), data))
    return b"".join(events)


class Feed:
    """A thread reads the next page only when the last has been sent, as over gRPC."""

    def __init__(self, exchange: Exchange, pages: Generator[bytes]) -> None:
        self._exchange = exchange
        self._pages = pages
        self._loop = asyncio.get_running_loop()
        self._ready: asyncio.Queue[bytes | Error | None] = asyncio.Queue()
        self._sent = threading.Semaphore(0)

    async def send(self, threads: Threads, receive: Receive) -> None:
        """Raises if the call is refused before its first page."""
        exchange, listening = self._exchange, asyncio.create_task(self._await_hang_up(receive))
        try:
            threads.run(self._read)
            if isinstance(page := await self._ready.get(), Error):
                raise page
            await exchange.start(200, _HEADERS)
            while isinstance(page, bytes):
                await exchange.write(page, more=True)
                self._sent.release()
                page = await self._next()
            # Not "error", which is EventSource's own name for a lost connection.
            failure = page and msgspec.json.encode(problems.document_of(page))
            await exchange.write(b"event: failure\ndata: %b\n\n" % failure if failure else b"")
        finally:
            exchange.active = False
            self._sent.release()
            listening.cancel()

    async def _next(self) -> bytes | Error | None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_S):
                    return await self._ready.get()
            await self._exchange.write(b":\n\n", more=True)

    async def _await_hang_up(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._ready.put_nowait(None)

    def _read(self) -> None:
        for page in self._outcomes():
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._ready.put_nowait, page)

    def _outcomes(self) -> Iterator[bytes | Error | None]:
        try:
            with closing(self._pages):
                for page in self._pages:
                    yield page
                    self._sent.acquire()
                    if not self._exchange.active:
                        break
        except Error as error:
            yield error
        yield None
