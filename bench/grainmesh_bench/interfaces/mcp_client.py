"""The official MCP client, behind the blocking face that the suite times."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.types import TextContent

from grainmesh import Error
from grainmesh_api.limits import MAX_REPLY_BYTES
from grainmesh_bench.interfaces.scene import HITS, Caller


class _Mcp:
    def __init__(self, portal: BlockingPortal, client: Client) -> None:
        self._portal, self._client = portal, client

    def _call(self, tool: str, **arguments: Any) -> Any:
        result = self._portal.call(self._client.call_tool, tool, arguments)
        (content,) = result.content
        if result.is_error or not isinstance(content, TextContent):
            raise Error(f"{tool} was answered with {content!r:.200}")
        return msgspec.json.decode(content.text)

    def add(self, namespace: str, text: str) -> Any:
        fields = {"content": text}
        return self._call("remember", type="event", fields=fields, namespace=namespace)["hash"]

    def batch(self, namespace: str, texts: list[str]) -> Any:
        grains = [{"type": "event", "fields": {"content": text}} for text in texts]
        return self._call("remember", grains=grains, namespace=namespace)["hashes"]

    def recall(self, namespace: str, query: str) -> list[str]:
        """Uncut, like the other interfaces."""
        whole = {"k": HITS, "max_chars": MAX_REPLY_BYTES}
        hits = self._call("recall", query=query, **whole, namespace=namespace)["hits"]
        return [hit["fields"]["content"] for hit in hits]


@contextmanager
def calling(server: StdioServerParameters | str) -> Iterator[Caller]:
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):
        yield _Mcp(portal, client)
