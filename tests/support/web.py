"""The HTTP API as a program without our SDK uses it."""

import json
import socket
from contextlib import contextmanager
from datetime import datetime
from urllib.parse import quote

import httpx

from grainmesh_node.telemetry.watching import Watching
from grainmesh_router import gateway, standalone


class Web:
    def __init__(self, url, token=None, **options):
        self.url = url
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        options = {"verify": False, "timeout": 60, "trust_env": False} | options
        self.http = httpx.Client(base_url=url, headers=headers, **options)

    def path(self, call, namespace="default"):
        if namespace is None:
            return f"/api/{call}"
        return f"/api/memories/{quote(namespace, safe='').replace('.', '%2E')}/{call}"

    def post(self, call, body=None, namespace="default", headers=None):
        """The body is bytes as they are sent, or else what they are to mean."""
        content = (
            body
            if isinstance(body, bytes)
            else json.dumps(body or {}, default=datetime.isoformat).encode()
        )
        headers = {"Content-Type": "application/json", **(headers or {})}
        return self.http.post(self.path(call, namespace), content=content, headers=headers)

    def ask(self, call, body=None, namespace="default", headers=None):
        reply = self.post(call, body, namespace, headers)
        assert reply.status_code == 200, reply.text
        return reply.json()

    @contextmanager
    def watch(self, namespace, headers=None, **params):
        path = self.path("watch", namespace)
        with self.http.stream("GET", path, params=params, headers=headers) as reply:
            assert (reply.status_code, reply.headers["content-type"]) == (200, "text/event-stream")
            yield _events(reply.iter_lines())

    def status_after(self, sent):
        """Of the answer to some bytes, which need not be a whole request."""
        with socket.create_connection(
            (self.http.base_url.host, self.http.base_url.port), 60
        ) as raw:
            raw.sendall(sent)
            with raw.makefile("rb") as answer:
                return int(answer.readline().split()[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()


def _events(lines):
    event = {}
    for line in lines:
        if line:
            name, _, value = line.partition(":")
            event[name or "comment"] = json.loads(value) if name == "data" else value.strip()
        else:
            yield event
            event = {}


def with_api(role):
    return Watching(role, 0, api=gateway.api)


@contextmanager
def web_server(folder, embedder="none", **options):
    """A client of the HTTP port, whose `address` is that of gRPC."""
    watching = with_api("serve")
    options |= {"port": 0, "embedder": embedder, "beside": watching.beside}
    with (
        standalone.serve(folder, **options) as address,
        Web(watching.url, options.get("admin_token")) as web,
    ):
        web.address = address
        yield web
