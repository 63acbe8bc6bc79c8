"""The ASGI application under /api. Whatever takes time runs on a thread, as a gRPC call does."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import msgspec
from starlette.routing import BaseRoute, Match
from starlette.types import Receive, Scope, Send

from grainmesh_api import channel, request_ids
from grainmesh_api.errors import Error, InvalidArgument, NotFound
from grainmesh_api.schema import suggest
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.values import check_namespace
from grainmesh_node.rpc.entrance import Entrance
from grainmesh_node.rpc.server import Server
from grainmesh_router.gateway import events, problems
from grainmesh_router.gateway.bodies import Bodies
from grainmesh_router.gateway.exchange import Exchange, unescape
from grainmesh_router.gateway.operations import OPERATIONS, Operation
from grainmesh_router.gateway.replies import Asked
from grainmesh_router.gateway.threads import Threads

_PREFIX = b"/api/"
_JSON = (b"content-type", b"application/json")
_encode = msgspec.json.Encoder().encode


class Gateway(BaseRoute):
    """It reads the path as it was sent, in which a namespace's own slashes are still escaped."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._threads = Threads(server.max_threads)
        self._bodies = Bodies()

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return Match.FULL if scope["raw_path"].startswith(_PREFIX) else Match.NONE, {}

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        *before, name = scope["raw_path"].removeprefix(_PREFIX).split(b"/")
        namespaced = len(before) == 2 and before[0] == b"memories"
        exchange = Exchange(scope, send, before[1] if namespaced else None)
        status, headers = 200, []
        try:
            if before and not namespaced:
                cause = "the path is /api/memories/NAMESPACE/CALL; write a namespace's / as %2F"
                raise NotFound(cause, reason=problems.NO_ROUTE)
            body = await self._route(scope["method"], name.decode("latin-1"), exchange, receive)
        except Error as error:
            status, headers = problems.status_of(error), problems.headers_of(error)
            body = _encode(problems.document_of(error))
        finally:
            self._bodies.release(exchange)
        if body is not None:
            await exchange.start(status, [_JSON, (b"content-length", b"%d" % len(body)), *headers])
            await exchange.write(body)

    async def _route(
        self, verb: str, name: str, exchange: Exchange, receive: Receive
    ) -> bytes | None:
        """None if it has sent the answer itself."""
        namespaced = exchange.raw_namespace is not None
        on_thread = self._threads.run
        if not namespaced and name in ("status", "openapi.json"):
            _require("GET", verb)
            if name == "status":
                return await on_thread(_status, self._server.entrance, exchange)
            return await on_thread(_openapi)
        operation = OPERATIONS.get((namespaced, name)) or _no_route(namespaced, name)
        _require("GET" if operation.descriptor.server_streaming else "POST", verb)
        entrance = self._server.entrance
        if verb == "GET":
            pages = entrance.stream(
                operation.method, exchange, partial(_watch, operation, exchange)
            )
            await events.Feed(exchange, pages).send(self._threads, receive)
            return None
        check = partial(on_thread, entrance.check_caller, operation.method, exchange)
        body: bytes | Error
        try:
            body = await self._bodies.read(exchange, receive, operation.max_body_bytes, check)
        except Error as error:
            body = error.with_traceback(None)  # refused below, where it is counted
        work = partial(_call, operation, exchange, body)
        return await on_thread(entrance.answer, operation.method, exchange, work)


def _require(wanted: str, verb: str) -> None:
    if verb != wanted:
        cause = f"this path takes {wanted}"
        raise InvalidArgument(cause, reason=problems.METHOD, metadata={"allow": wanted})


def _no_route(namespaced: bool, name: str) -> NoReturn:
    if other := OPERATIONS.get((not namespaced, name)):
        raise NotFound(f"that call's path is {other.path}", reason=problems.NO_ROUTE)
    hint = suggest(name, {known for _, known in OPERATIONS})
    cause = f"there is no call {name!r:.80}{hint}; /api/openapi.json lists them"
    raise NotFound(cause, reason=problems.NO_ROUTE)


def _request(
    operation: Operation, exchange: Exchange, entrance: Entrance, arguments: Callable[[], Any]
) -> tuple[bytes, Asked]:
    """A caller who may not make the call hears that, and not what else is wrong with it."""
    entrance.gate.check_caller(operation.method)
    request, namespace = operation.request(), ""
    try:
        if exchange.raw_namespace is not None:
            namespace = check_namespace(unescape(exchange.raw_namespace, "namespace"))
            request.namespace = namespace
        exchange.check_timeout()
        if operation.method in channel.WRITES:
            _add_headers(request, exchange.headers)
        operation.fill(request, arguments())
    except InvalidArgument:
        if namespace:  # so that it counts against the quotas, as a bad request over gRPC does
            routed = pb.Routed(namespace=namespace).SerializeToString()
            entrance.gate.invoke(lambda *_: b"", operation.method, routed)
        raise
    with_blobs = getattr(request, "view", None) == pb.VIEW_BLOB
    if "view" in request.DESCRIPTOR.fields_by_name:
        request.view = pb.VIEW_BLOB
    return request.SerializeToString(), Asked(namespace, with_blobs)


def _add_headers(request: Any, headers: dict[str, str]) -> None:
    if (actor := headers.get("grainmesh-actor")) is not None:
        request.actor = unescape(actor.encode("latin-1"), "Grainmesh-Actor")
    if (key := headers.get("idempotency-key")) is not None:
        try:
            request.request_id = (request_ids.parse(key.strip('"') or "?") or b"").hex()
        except InvalidArgument as error:
            error.field = "Idempotency-Key"
            raise


def _call(
    operation: Operation, exchange: Exchange, body: bytes | Error, entrance: Entrance
) -> bytes:
    def arguments() -> Any:
        if isinstance(body, Error):
            raise body
        return exchange.json(body)

    request, asked = _request(operation, exchange, entrance, arguments)
    reply = operation.reply.FromString(entrance.invoke(operation.method, request))
    return _encode(operation.document(reply, asked))


def _watch(operation: Operation, exchange: Exchange, entrance: Entrance) -> Iterator[bytes]:
    arguments = partial(events.arguments_of, exchange)
    request, asked = _request(operation, exchange, entrance, arguments)
    for page in entrance.pages(operation.method, request):
        yield page and events.events_of(page, asked)


def _status(entrance: Entrance, exchange: Exchange) -> bytes:
    def serve(_method: str, _request: bytes) -> bytes:
        exchange.check_timeout()
        query = exchange.query()
        if query not in ([], [("sizes", "true")], [("sizes", "false")]):
            raise InvalidArgument("may only be sizes=true or sizes=false", field="query")
        return _encode(entrance.status(query != [("sizes", "false")]))

    return entrance.answer(
        "GetStatus", exchange, lambda _: entrance.gate.invoke(serve, "GetStatus", b"")
    )


def _openapi() -> bytes:
    from grainmesh_router.gateway import openapi

    return openapi.serialized()
