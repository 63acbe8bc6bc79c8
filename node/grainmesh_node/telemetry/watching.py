"""What lets a server be watched: its exporters, its own gauges, and its HTTP port."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from grainmesh_api.addresses import Address
from grainmesh_api.telemetry import exporters, instruments, metrics, traces
from grainmesh_api.tls import TlsFolder
from grainmesh_node.rpc.server import Server
from grainmesh_node.telemetry import logs, served
from grainmesh_node.web import port

if TYPE_CHECKING:
    from starlette.routing import BaseRoute


class Watching:
    """Give `beside` to the function that serves. A node has an HTTP port only if one is named."""

    def __init__(
        self,
        role: str,
        http_port: int | None,
        allowed_hosts: Sequence[str] = (),
        api: Callable[[Server], Sequence[BaseRoute]] | None = None,
    ) -> None:
        self._api = api
        self._role = role
        self._http_port = http_port
        self._allowed_hosts = allowed_hosts
        self.url: str | None = None
        instruments.collected = not exporters.disabled()
        logs.export(role)
        exporters.export_metrics(role)
        traces.tracer = exporters.tracer(role)

    @contextmanager
    def beside(self, server: Server) -> Iterator[None]:
        def routes() -> list[BaseRoute]:
            from grainmesh_node.web import probes

            api = self._api(server) if self._api else []
            return [*api, *probes.routes(self._role, server)]

        with ExitStack() as stack:
            stack.callback(instruments.watch(lambda: _readings(server)))
            if self._role != "node" or self._http_port is not None:
                grpc = Address.parse(server.address)._replace(port=server.asked_port)
                listener = port.listen_beside(grpc, self._http_port)
                http = port.HttpPort(listener, routes, self._allowed_hosts, server.tls)
                stack.callback(http.close)
                self.url = http.url
            yield


def _readings(server: Server) -> Iterator[instruments.Reading]:
    yield metrics.READY, (), int(server.ready)
    yield metrics.IN_PROGRESS, (), served.in_progress()
    if server.tls:
        yield expiry_of(server.tls)


def expiry_of(tls: TlsFolder) -> instruments.Reading:
    kind = "cluster-tls" if tls.mutual else "tls"
    return metrics.CERTIFICATE_EXPIRY, (kind,), tls.current().expires.timestamp()
