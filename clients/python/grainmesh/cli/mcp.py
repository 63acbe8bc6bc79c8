"""The command that offers the store to MCP clients."""

from contextlib import closing
from importlib.util import find_spec
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from grainmesh.cli.daemons import host_option, idle, port_option, tls_option, until_stopped
from grainmesh.cli.monitoring import allow_host_option
from grainmesh.cli.options import TOKEN_VARIABLE, text_option
from grainmesh.cli.store import Store, with_writer
from grainmesh.cli.text import say

if TYPE_CHECKING:
    from grainmesh.mcp import stores

_OF_HTTP = ("host", "port", "tls", "allow_host")


def _check_options(store: Store, http: bool) -> None:
    if find_spec("mcp") is None:
        raise click.ClickException("this needs the extra mcp: pip install 'grainmesh[mcp]'")
    if http and store.token and store.server:
        cause = "with --http, each caller sends a token of its own"
        raise click.UsageError(f"{cause}; leave out --token-file and {TOKEN_VARIABLE}")
    source = click.get_current_context().get_parameter_source
    for name in _OF_HTTP:
        if not http and source(name) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --http")


def _reach(store: Store) -> stores.Store:
    if store.data is None:
        from grainmesh.mcp.stores import Remote

        return Remote(str(store.server), store.token, store.trust())
    from grainmesh.mcp.shared_folder import SharedFolder

    return SharedFolder(store.data, store.embedder, store.qdrant_url)


@click.command()
@with_writer
@text_option("--namespace", "-n", metavar="NAME", help="Keep the model to this namespace.")
@click.option("--allow-erasure", is_flag=True, help="Let the model erase grains for good.")
@click.option("--http", is_flag=True, help="Serve streamable HTTP instead of stdio.")
@host_option
@port_option(7412)
@tls_option
@allow_host_option
def mcp(
    store: Store,
    namespace: str | None,
    allow_erasure: bool,
    http: bool,
    host: str,
    port: int,
    tls: str | None,
    allow_host: tuple[str, ...],
) -> None:
    """Offer the store as tools to MCP clients.

    Any number of these can share one --data folder.
    """
    _check_options(store, http)
    with until_stopped(), closing(_reach(store)) as reached:
        from grainmesh.mcp.server import Policy, build
        from grainmesh_api.addresses import Address
        from grainmesh_api.arguments import check_identity
        from grainmesh_api.values import check_namespace

        identity = store.identity and check_identity(store.identity, "--as")
        policy = Policy(namespace and check_namespace(namespace), identity, allow_erasure)
        server = build(reached, policy)
        if http:
            from grainmesh.mcp.http import serve

            with serve(server, reached, Address(host, port), tls, allow_host) as url:
                say(f"listening on {url}")
                idle()
        else:
            from grainmesh.mcp.stdio import start

            session = start(server)
            reached.open()
            idle(session.done)
            session.result()
