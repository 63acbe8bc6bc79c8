"""What the commands that run until stopped have in common."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from grainmesh.cli.options import Command, text_option
from grainmesh_api import stopping
from grainmesh_api.limits import DEFAULT_PURGE_AFTER_S

_SIGNAL_POLL_S = 0.2

host_option = click.option(
    "--host",
    metavar="HOST",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any but loopback needs TLS and tokens; see `grainmesh init`.",
)


def port_option(default: int = 7410) -> Callable[[Command], Command]:
    return click.option(
        "--port",
        metavar="PORT",
        type=click.IntRange(0, 65535),
        default=default,
        show_default=True,
        help="The port to listen on; 0 picks a free one.",
    )


max_calls_option = click.option(
    "--max-calls",
    metavar="N",
    type=click.IntRange(1, 10_000),
    default=256,
    show_default=True,
    help="The most calls in progress. More get RESOURCE_EXHAUSTED.",
)
purge_after_option = click.option(
    "--purge-after",
    "purge_after_s",
    metavar="SECONDS",
    type=click.FloatRange(0),
    default=DEFAULT_PURGE_AFTER_S,
    show_default=True,
    help="How long after an erasure a purge begins by itself; inf for never.",
)
tls_option = text_option(
    "--tls", metavar="DIR", help="The folder of the certificate that clients see."
)
admin_token_option = text_option(
    "--admin-token-file", metavar="FILE", help="Turn tokens on, with the admin token in this file."
)
drain_delay_option = click.option(
    "--drain-delay",
    "drain_delay_s",
    metavar="SECONDS",
    type=click.FloatRange(0, 3600),
    default=0.0,
    show_default=True,
    help="How long to go on serving after SIGTERM, while reporting not ready.",
)


def admin_token_in(file: str | None) -> str | None:
    from grainmesh_api.secrets import read_admin_secret

    return read_admin_secret(file) if file else None


def absolute(path: str | None) -> Path | None:
    return Path(path).expanduser().absolute() if path else None


@contextmanager
def until_stopped(log_format: str = "text", log_level: str = "warning") -> Iterator[None]:
    """SIGINT and SIGTERM unwind the block, which is the normal way for it to end."""
    with stopping.on_signal():
        from grainmesh_node.telemetry import logs

        logs.start(log_format, log_level)
        yield


def idle(is_done: Callable[[], object] = lambda: False) -> None:
    # A full collection of all that was imported would stop every call for tens of milliseconds,
    # and calls make next to no cycles.
    gc.freeze()
    gc.set_threshold(20_000)
    while not is_done():
        # A signal that lands on one of gRPC's threads does not wake this one.
        time.sleep(_SIGNAL_POLL_S)
