"""One HTTP request, in the form in which a server takes a call from gRPC."""

import math
import re
import time
from contextlib import suppress
from typing import Any, NoReturn
from urllib.parse import parse_qsl, unquote_to_bytes

from starlette.types import Scope, Send

from grainmesh_api import json_values, limits, status
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.formats.strict_json import parse_json
from grainmesh_router.gateway.problems import MEDIA_TYPE, Headers

DEFAULT_TIMEOUT_S = 30.0
MIN_TIMEOUT_S, MAX_TIMEOUT_S = 0.001, 86_400

_MAX_VALUES = 5_000_000  # above the numbers in a full batch of vectors
_STRAY_PERCENT = re.compile(rb"%(?![0-9a-fA-F]{2})")
_NOT_KEPT = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


def unescape(raw: bytes, field: str) -> str:
    """Strictly, so that two spellings which differ are never taken for one name."""
    try:
        if not _STRAY_PERCENT.search(raw):
            return unquote_to_bytes(raw).decode()
    except UnicodeDecodeError:
        pass
    cause = "must be percent-encoded UTF-8, with % itself written as %25"
    raise InvalidArgument(cause, reason="ERR_ENCODING", field=field)


def parse(text: str) -> Any:
    value = parse_json(text)
    return json_values.from_json(value) if "$" in text or "\\u0024" in text else value


class Exchange:
    def __init__(self, scope: Scope, send: Send, raw_namespace: bytes | None) -> None:
        self._scope = scope
        self._send = send
        self.raw_namespace = raw_namespace
        self.headers = {key.decode(): value.decode("latin-1") for key, value in scope["headers"]}
        self.started = time.monotonic()
        self.active = True
        self._details = b""
        self._timeout = self.headers.get("grainmesh-timeout")
        self.timeout_s: float | None = None
        if self._timeout:
            with suppress(ValueError):
                if MIN_TIMEOUT_S <= float(self._timeout) <= MAX_TIMEOUT_S:
                    self.timeout_s = float(self._timeout)

    def check_timeout(self) -> None:
        if self._timeout is not None and not self.timeout_s:
            cause = "must be a number of seconds from 0.001 to 86400"
            raise InvalidArgument(cause, field="Grainmesh-Timeout")

    def query(self) -> list[tuple[str, str]]:
        if not (raw := self._scope["query_string"]):
            return []
        unescape(raw, "query")
        try:
            return parse_qsl(raw.decode(), keep_blank_values=True, max_num_fields=100)
        except ValueError:
            raise limits.exceeded("has more than the limit of 100 parameters", "query") from None

    def json(self, body: bytes) -> Any:
        """No body counts as an empty object."""
        if query := self.query():
            cause = "is in the URL, and this call takes its arguments in a JSON body"
            raise InvalidArgument(cause, field=query[0][0][:80])
        if not body:
            return {}
        media_type = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        encoding = self.headers.get("content-encoding", "identity")
        if media_type != "application/json" or encoding != "identity":
            cause = "send the body uncompressed, with the header Content-Type: application/json"
            raise InvalidArgument(cause, reason=MEDIA_TYPE)
        # Parsed, each takes tens of bytes, so they are counted first.
        if len(body) > _MAX_VALUES and sum(map(body.count, b",[{")) > _MAX_VALUES:
            raise limits.exceeded(
                "has more than the limit of 5 million commas and brackets", "body"
            )
        try:
            return parse(body.decode().removeprefix("\ufeff"))
        except UnicodeDecodeError as error:
            cause = f"is not UTF-8 at byte {error.start + 1}"
            raise InvalidArgument(cause, reason="ERR_ENCODING", field="body") from None
        except InvalidArgument as error:
            raise error.within("body") from None

    async def start(self, status: int, headers: Headers) -> None:
        await self._send(
            {"type": "http.response.start", "status": status, "headers": headers + _NOT_KEPT}
        )

    async def write(self, body: bytes, *, more: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": body, "more_body": more})

    # The rest is what a server asks of a call's context.

    def invocation_metadata(self) -> Any:
        return self.headers.items()

    def time_remaining(self) -> float:
        return max(self.started + (self.timeout_s or DEFAULT_TIMEOUT_S) - time.monotonic(), 0)

    def is_active(self) -> bool:
        return self.active and time.monotonic() < self.started + (self.timeout_s or math.inf)

    def set_trailing_metadata(self, metadata: Any) -> None:
        self._details = dict(metadata)[status.DETAILS_KEY]

    def abort(self, _code: Any, _details: str) -> NoReturn:
        raise status.from_status(self._details)
