"""A model behind an OpenAI-compatible `/embeddings` endpoint."""

import json
import math
import os
import time
from array import array
from collections.abc import Sequence

import httpx

from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_node.embedding.embedder import Refused

API_KEY_VARIABLE = "GRAINMESH_EMBEDDER_API_KEY"

# A token is at least a byte, so a text fits 8,192 tokens and a request fits 300,000.
_MAX_TEXT_BYTES = 8000
_TEXTS_PER_REQUEST = 32
_RETRY_DELAYS_S = (0.25, 0.5, 1.0)
_MAX_RETRY_AFTER_S = 5
_CONNECT_TIMEOUT_S = 5.0
# What services answer to a text that is too long, that a filter blocks, or that breaks the model.
_REFUSALS = (400, 403, 413, 422, 500)


class EndpointEmbedder:
    """An `Embedder` named by `http(s)://host/v1#model-name`. It is probed once for its size."""

    chunk_bytes = 1536  # about 512 tokens at most, which nearly every model reads

    def __init__(self, source: str, timeout_s: float = 60.0) -> None:
        self.source = source
        self._url, self.identity = _parse(source)
        self._key = os.environ.get(API_KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InvalidArgument("must be printable ASCII", field=API_KEY_VARIABLE)
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx.Timeout(timeout_s, connect=_CONNECT_TIMEOUT_S),
        )
        try:
            self.dimensions = len(self._request(["probe"])[0]) // 4
        except BaseException:
            self.close()
            raise

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        vectors: list[bytes] = []
        for at in range(0, len(texts), _TEXTS_PER_REQUEST):
            vectors += self._request([_fit(text) for text in texts[at : at + _TEXTS_PER_REQUEST]])
        for vector in vectors:
            if len(vector) != 4 * self.dimensions:
                raise self._failure(f"gave {len(vector) // 4} dimensions, not {self.dimensions}")
        return vectors

    def close(self) -> None:
        self._client.close()

    def _request(self, texts: list[str]) -> list[bytes]:
        content = self._post(texts).content
        try:
            data = json.loads(content)["data"]
            by_index = {
                item.get("index", at): array("f", item["embedding"]) for at, item in enumerate(data)
            }
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            raise self._failure("gave a reply that is not a list of embeddings") from error
        if len(data) != len(texts):
            raise self._failure(f"gave {len(data)} vectors for {len(texts)} texts")
        if by_index.keys() != set(range(len(texts))):
            raise self._failure("gave vectors whose indexes do not match the texts")
        for vector in by_index.values():
            if not math.isfinite(sum(vector)):
                raise self._failure("gave a vector with NaN or infinity in it", Refused)
            if not any(vector):
                raise self._failure("gave a zero vector", Refused)
        return [by_index[at].tobytes() for at in range(len(texts))]

    def _post(self, texts: list[str]) -> httpx.Response:
        reply = self._post_once(texts)
        for delay_s in _RETRY_DELAYS_S:
            if reply.status_code != 429 and not reply.is_server_error:
                break
            asked = reply.headers.get("Retry-After", "")
            time.sleep(min(float(asked), _MAX_RETRY_AFTER_S) if asked.isdecimal() else delay_s)
            reply = self._post_once(texts)
        if not reply.is_success:
            # Some services quote the key or the text that they refuse, and this error is logged.
            body = reply.text.replace(self._key, "***") if self._key else reply.text
            body = body if texts == ["probe"] else reply.reason_phrase
            hint = f"; check {API_KEY_VARIABLE}" if reply.status_code in (401, 403) else ""
            raise self._failure(
                f"answered HTTP {reply.status_code} ({body[:200].strip()}){hint}",
                Refused if reply.status_code in _REFUSALS else Unavailable,
            )
        return reply

    def _post_once(self, texts: list[str]) -> httpx.Response:
        if self._client.is_closed:
            raise self._failure("is closed")
        try:
            return self._client.post(self._url, json={"model": self.identity, "input": texts})
        except httpx.HTTPError as error:
            raise self._failure(f"did not answer ({type(error).__name__}: {error})") from error

    def _failure(self, what: str, kind: type[Unavailable] = Unavailable) -> Unavailable:
        return kind(f"the embedding endpoint {self._url} {what}")


def _parse(source: str) -> tuple[str, str]:
    """The URL to post to and the model's name. No refusal quotes the source: it may hold a key."""
    base, _, model = source.partition("#")
    if "@" in base or "?" in base:
        raise InvalidArgument(
            f"is stored, so it must not hold credentials or a query; set {API_KEY_VARIABLE}",
            field="embedder",
        )
    try:
        url = httpx.URL(base)
        well_formed = url.scheme in ("http", "https") and url.host and (url.port or 0) < 65536
    except httpx.InvalidURL, ValueError:
        well_formed = False
    if not well_formed or not model.strip():
        raise InvalidArgument("an endpoint is written http(s)://HOST/v1#MODEL", field="embedder")
    return base.rstrip("/").removesuffix("/embeddings") + "/embeddings", model


def _fit(text: str) -> str:
    """Services refuse a text that is too long, or empty."""
    head = text[:_MAX_TEXT_BYTES].encode(errors="replace")[:_MAX_TEXT_BYTES]
    return head.decode(errors="ignore") or " "
