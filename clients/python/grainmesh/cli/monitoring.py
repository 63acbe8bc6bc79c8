"""The options and the set-up by which a server is watched: its HTTP port, logs and exporters."""

import functools
import re
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from grainmesh.cli.options import Command

if TYPE_CHECKING:
    from grainmesh_node.telemetry.watching import Watching

_HOST = re.compile(r"[\w.-]+|[0-9a-fA-F.]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*", re.ASCII)

log_format_option = click.option(
    "--log-format",
    type=click.Choice(["json", "text"]),
    default="json",
    show_default=True,
    help="The format of the log on standard error.",
)


class Monitoring(NamedTuple):
    http_port: int | None
    allowed_hosts: tuple[str, ...]
    log_format: str
    log_level: str

    def arguments(self) -> list[str]:
        """What to pass on to a server that this process starts, but for the port."""
        hosts = [f"--allow-host={host}" for host in self.allowed_hosts]
        return [f"--log-format={self.log_format}", f"--log-level={self.log_level}", *hosts]

    def start(self, role: str) -> Watching:
        from grainmesh_node.telemetry.watching import Watching
        from grainmesh_router.gateway import api

        return Watching(role, self.http_port, self.allowed_hosts, None if role == "node" else api)


def announce(address: object, url: str | None, *, console: bool = True) -> None:
    """In one write, so that a script that waits for the first line finds the others too."""
    lines = [f"listening on {address}"]
    if url:
        lines += [f"health and metrics on {url}", *[f"console on {url}"] * console]
    click.echo("\n".join(lines))


def _check_hosts(_: object, __: object, given: tuple[str, ...]) -> tuple[str, ...]:
    hosts = tuple(host.strip() for listed in given for host in listed.split(","))
    for host in hosts:
        if not _HOST.fullmatch(host):
            raise click.BadParameter(f"{host!r:.80} is not a host's name, without scheme or port")
    return hosts


allow_host_option = click.option(
    "--allow-host",
    metavar="NAME,…",
    multiple=True,
    callback=_check_hosts,
    help="Other names in the Host header that the HTTP port answers to.",
)


def with_monitoring(command: Command) -> Command:
    """Adds the options, and passes them as `monitoring`."""

    @click.option(
        "--http-port",
        metavar="PORT",
        type=click.IntRange(0, 65535),
        help="The port for the console, /api, health checks and /metrics; 0 picks a free one. "
        "By default, 7411 or else a free one; a node has none.",
    )
    @allow_host_option
    @log_format_option
    @click.option(
        "--log-level",
        type=click.Choice(["error", "warning", "info", "debug"]),
        default="warning",
        show_default=True,
        help="What to log: info adds each call that fails, and debug every call.",
    )
    @functools.wraps(command)
    def run(
        *args: Any,
        http_port: int | None,
        allow_host: tuple[str, ...],
        log_format: str,
        log_level: str,
        **rest: Any,
    ) -> None:
        command(*args, monitoring=Monitoring(http_port, allow_host, log_format, log_level), **rest)

    return run
