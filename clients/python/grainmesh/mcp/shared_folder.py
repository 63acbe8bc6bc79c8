"""A data folder that several MCP servers share.

Whichever has the folder's lock runs the store, and answers the others on a socket in the folder.
When it is gone, the next call of another takes the lock. A write keeps its request id through that,
so it is applied once.
"""

import threading
import time
from contextlib import suppress
from pathlib import Path

from grainmesh import telemetry
from grainmesh.client import DEFAULT_TIMEOUT_S
from grainmesh.mcp.folder_socket import Caller, Listener, Request
from grainmesh.remote import wire
from grainmesh_api import callers
from grainmesh_api.calls import Call
from grainmesh_api.errors import Unavailable
from grainmesh_node.access.gate import Gate
from grainmesh_node.node import Node
from grainmesh_node.rpc.service import NodeService

_IN_USE, _CLOSED = "ERR_FOLDER_IN_USE", "ERR_CLOSED"
_PAUSE_S = 0.05


class _Owner:
    def __init__(self, node: Node) -> None:
        self.node = node
        self._serve = NodeService(node).invoke
        self._gate = Gate(node.catalog, None)
        try:
            self._listener = Listener(node.folder.path, self.answer)
        except BaseException:
            node.close()
            raise

    def answer(self, request: Request) -> bytes:
        if request.secret is None:  # whoever can open the folder has all of it
            return self._serve(request.method, request.body)
        with callers.presented.set(callers.Credentials(request.secret)):
            return self._gate.invoke(self._serve, request.method, request.body)

    def close(self) -> None:
        self._listener.close()  # first, or it could remove the socket of the next owner
        self.node.close()


class SharedFolder:
    def __init__(
        self,
        path: str | Path,
        embedder: str | None = None,
        qdrant_url: str | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        telemetry.prepare(embedded=True)
        self._path = Path(path).expanduser().resolve()
        self._embedder, self._qdrant_url, self._timeout_s = embedder, qdrant_url, timeout_s
        self._caller = Caller(self._path)
        self._owner: _Owner | None = None
        self._closed = False
        self._lock = threading.Lock()

    def open(self) -> None:
        try:
            self._take()
        except Unavailable as error:
            if error.reason != _IN_USE:
                raise

    def _take(self) -> _Owner:
        with self._lock:
            if self._closed:
                raise Unavailable("the server is stopping", reason="ERR_CLIENT_CLOSED")
            if self._owner is None:
                node = Node(self._path, embedder=self._embedder, qdrant_url=self._qdrant_url)
                self._owner = _Owner(node)
            return self._owner

    def call[R](self, call: Call[R], secret: str | None) -> R:
        if self._owner and secret is None:
            return self._owner.node.call(call)
        method, message, read = wire.encode(call)
        result: R = read(self._deliver(Request(method, message.SerializeToString(), secret)))
        return result

    def _deliver(self, request: Request) -> bytes:
        """An owner that is starting or stopping has the lock but no socket, so this waits."""
        until = time.monotonic() + self._timeout_s
        while True:
            try:
                if self._owner is None:
                    with suppress(OSError, EOFError):
                        return self._caller.ask(request, until - time.monotonic())
                return self._take().answer(request)
            except Unavailable as error:
                passing = error.reason in (_IN_USE, _CLOSED)
                if not passing or time.monotonic() + 2 * _PAUSE_S > until:
                    raise
            time.sleep(_PAUSE_S)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            owner, self._owner = self._owner, None
        self._caller.close()
        if owner:
            owner.close()
