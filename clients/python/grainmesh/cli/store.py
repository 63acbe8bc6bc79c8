"""The store that --data or --server chooses, and the decorators that hand it to a command."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import grainmesh
from grainmesh.cli.options import (
    DATA_VARIABLE,
    IDENTITY_VARIABLE,
    SERVER_VARIABLE,
    Command,
    ca_option,
    chosen_token,
    cluster_tls_option,
    embedder_option,
    json_option,
    namespace_option,
    qdrant_option,
    text_option,
    token_file_option,
)

if TYPE_CHECKING:
    from grainmesh.client import Client
    from grainmesh_api.channel import Channel
    from grainmesh_api.dialing import Trust

_data_option = text_option(
    "--data", metavar="DIR", help=f"Open this data folder. [env: {DATA_VARIABLE}]"
)
_server_option = text_option(
    "--server",
    metavar="HOST:PORT,…",
    help=f"Call this server, or any of these routers or nodes. [env: {SERVER_VARIABLE}]",
)
_identity_option = text_option(
    "--as",
    "identity",
    metavar="IDENTITY",
    envvar=IDENTITY_VARIABLE,
    help=f"Who is acting, for policies, votes, claims and the journal. [env: {IDENTITY_VARIABLE}]",
)


def require_store(folder: str) -> None:
    """Opening a folder makes a store of it, which a mistyped path should not bring about."""
    from grainmesh_node.storage.folder import FORMAT_FILE, check_not_a_cluster

    check_not_a_cluster(path := Path(folder).expanduser())
    if not (path / FORMAT_FILE).is_file():
        raise grainmesh.NotFound(f"there is no store at {folder}; add, import and serve create one")


@dataclass(frozen=True)
class Store:
    data: str | None
    server: str | None
    embedder: str | None
    qdrant_url: str | None
    identity: str | None = None
    token: str | None = field(default=None, repr=False)
    ca: str | None = None
    cluster_tls: str | None = None

    def trust(self) -> Trust | None:
        from grainmesh_api.dialing import Trust

        return Trust.of(self.ca, self.cluster_tls)

    def channel(self, address: str) -> Channel:
        """For the calls that the SDK has no method for."""
        from grainmesh_api.callers import metadata_of
        from grainmesh_api.channel import Channel

        return Channel(address, metadata_of(self.token or ""), self.trust())

    def require_identity(self, role: str) -> None:
        if not (self.identity or (self.token and self.server)):
            raise click.UsageError(f"name {role} with --as IDENTITY, or set {IDENTITY_VARIABLE}")

    def has_model(self) -> bool:
        """Whether an embedder was named or is the store's own. A read must not give it one."""
        if self.embedder or self.server:
            return True
        with self.open() as db:
            return db.describe().embedder != "none"

    @contextmanager
    def open(self, *, embeds: bool = False, creates: bool = False) -> Iterator[Client]:
        """Only a command that `embeds` text waits for the model to load."""
        with self._client(embeds, creates) as db:
            yield db.acting_as(self.identity) if self.identity else db

    def _client(self, embeds: bool, creates: bool) -> Client:
        if self.data is None:
            return grainmesh.connect(
                self.server or "", self.token, ca=self.ca, cluster_tls=self.cluster_tls
            )
        if not creates:
            require_store(self.data)
        embedder = self.embedder if embeds else "none"
        return grainmesh.open(self.data, embedder=embedder, qdrant_url=self.qdrant_url)


def _chosen_store(
    data: str | None, server: str | None, embedder: str | None, qdrant_url: str | None
) -> Store:
    if data and server:
        raise click.UsageError("give --data or --server, not both")
    if not (data or server):
        data, server = os.getenv(DATA_VARIABLE) or None, os.getenv(SERVER_VARIABLE) or None
        if data and server:
            both = f"{DATA_VARIABLE} and {SERVER_VARIABLE} are both set"
            raise click.UsageError(f"{both}; choose with --data or --server")
    if not (data or server):
        raise click.UsageError(
            f"give --data DIR or --server HOST:PORT, or set {DATA_VARIABLE} or {SERVER_VARIABLE}"
        )
    if server and (embedder or qdrant_url):
        option = "--embedder" if embedder else "--qdrant-url"
        raise click.UsageError(f"{option} needs --data; a server gets it from `grainmesh serve`")
    return Store(data, server, embedder, qdrant_url)


def with_place(command: Command) -> Command:
    """Adds --data and --server, and passes the store that they choose as the first argument."""

    @_data_option
    @_server_option
    @token_file_option
    @ca_option
    @functools.wraps(command)
    def run(
        data: str | None,
        server: str | None,
        token_file: str | None,
        ca: str | None,
        cluster_tls: str | None = None,
        embedder: str | None = None,
        qdrant_url: str | None = None,
        **rest: Any,
    ) -> None:
        store = _chosen_store(data, server, embedder, qdrant_url)
        token = chosen_token(token_file)
        command(replace(store, token=token, ca=ca, cluster_tls=cluster_tls), **rest)

    return run


def with_cluster(command: Command) -> Command:
    """As `with_place`, for a command that goes on to the nodes."""
    return with_place(cluster_tls_option(command))


def with_store(command: Command) -> Command:
    """As `with_place`, with the options that a data folder is opened with."""
    return with_place(embedder_option(qdrant_option(command)))


def with_writer(command: Command) -> Command:
    """As `with_store`, with --as: the store's writes are then that identity's."""

    @_identity_option
    @functools.wraps(command)
    def run(store: Store, identity: str | None, **rest: Any) -> None:
        command(replace(store, identity=identity), **rest)

    return with_store(run)


def reading(command: Command) -> Command:
    """The options of a command that reads one namespace."""
    return with_store(namespace_option(json_option(command)))


def writing(command: Command) -> Command:
    """The options of a command that changes one namespace."""
    return with_writer(namespace_option(json_option(command)))
