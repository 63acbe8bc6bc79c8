"""An OpenAI-compatible embedding endpoint on loopback."""

import hashlib
import json
import math
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MODEL = "bag-of-words"
_MAX_HANG_S = 120


def bag_of_words(text: str, dimensions: int) -> list[float]:
    """A unit vector that is near those of texts with the same words."""
    counts = [0.0] * dimensions
    for word in re.findall(r"\w+", text.lower()) or [""]:
        counts[int.from_bytes(hashlib.sha256(word.encode()).digest()[:8]) % dimensions] += 1
    length = math.hypot(*counts)
    return [count / length for count in counts]


class EmbeddingServer(ThreadingHTTPServer):
    def __init__(self, dimensions: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.dimensions = dimensions
        self.source = f"http://127.0.0.1:{self.server_port}/v1#{MODEL}"
        self.texts: list[str] = []  # Of every request, answered or not, the client's probe too.
        self.authorizations: list[str | None] = []  # One for each request.
        self.rewrite: Callable[[list[dict[str, Any]]], Any] = lambda data: data
        self._status, self._failures = 200, 0.0
        self._answering = threading.Event()
        self._answering.set()
        self._lock = threading.Lock()

    def fail(self, status: int = 400, times: float = math.inf) -> None:
        """Refuses requests. A client retries 429 and 5xx, and gives up on others at once."""
        self._status, self._failures = status, times

    def hang(self) -> None:
        """Holds requests until `recover`."""
        self._answering.clear()

    def recover(self) -> None:
        self._failures = 0
        self._answering.set()

    def answer(self, texts: list[str], authorization: str | None) -> tuple[int, Any]:
        with self._lock:
            self.texts += texts
            self.authorizations.append(authorization)
        self._answering.wait(_MAX_HANG_S)
        with self._lock:
            if self._failures > 0:
                self._failures -= 1
                return self._status, {"error": {"message": f"refused {authorization}"}}
        data = [
            {"object": "embedding", "index": at, "embedding": bag_of_words(text, self.dimensions)}
            for at, text in enumerate(texts)
        ]
        return 200, {"object": "list", "model": MODEL, "data": self.rewrite(data)}


class _Handler(BaseHTTPRequestHandler):
    server: EmbeddingServer

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/v1/embeddings":
            status, reply = self.server.answer(request["input"], self.headers["Authorization"])
        else:
            status, reply = 404, {"error": {"message": "no such path"}}
        body = json.dumps(reply).encode()
        with suppress(ConnectionError):  # The client gave up while we hung.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps the tests' output clean."""


@contextmanager
def embedding_server(dimensions: int) -> Iterator[EmbeddingServer]:
    with EmbeddingServer(dimensions) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.recover()
            server.shutdown()
            thread.join()
