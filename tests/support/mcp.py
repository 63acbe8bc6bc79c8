"""The official MCP client behind a blocking face, and servers for it to call."""

import json
import os
import ssl
import sys
from contextlib import asynccontextmanager, contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from grainmesh.mcp import http
from grainmesh.mcp.server import Policy, build
from grainmesh_api.addresses import Address


class Model:
    """Calls tools as a model does. Each call has the arguments in `always`."""

    def __init__(self, portal, client, **always):
        self._portal, self._client, self._always = portal, client, always

    def within(self, namespace):
        return Model(self._portal, self._client, namespace=namespace)

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def text(self, tool, fails=False, /, **arguments):
        result = self.result(tool, **arguments)
        (content,) = result.content
        assert result.is_error == fails, content.text
        return content.text

    def result(self, tool, /, **arguments):
        return self._portal.call(self._client.call_tool, tool, self._always | arguments)

    def __call__(self, tool, /, **arguments):
        return json.loads(self.text(tool, **arguments))

    def refusal(self, tool, /, **arguments):
        return json.loads(self.text(tool, True, **arguments))

    def add(self, type, **fields):
        return self("remember", type=type, fields=fields)["hash"]

    def fact(self, subject="john", relation="likes", object="coffee", **more):
        return self.add("belief", subject=subject, relation=relation, object=object, **more)

    def found(self, query=None, **options):
        return [hit["hash"] for hit in self("recall", query=query, **options)["hits"]]

    def fields(self, hash, **options):
        return self("get", hashes=[hash], **options)["grains"][0]["fields"]


@contextmanager
def model_of(transport, **options):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(transport, **options)) as client,
    ):
        yield Model(portal, client)


def over_stdio(*arguments, env=None):
    command = ["-m", "grainmesh", *map(str, arguments)]
    return StdioServerParameters(command=sys.executable, args=command, env=os.environ | (env or {}))


@asynccontextmanager
async def over_http(url, token=None, ca=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    verify = ssl.create_default_context(cafile=ca) if ca else False
    async with (
        httpx2.AsyncClient(headers=headers, verify=verify, timeout=60, trust_env=False) as client,
        streamable_http_client(url, http_client=client) as streams,
    ):
        yield streams


def http_server(store, tls=None, allowed_hosts=(), **policy):
    server = build(store, Policy(**policy))
    return http.serve(server, store, Address("127.0.0.1", 0), tls, allowed_hosts)
