"""How the commands that look after a cluster reach it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from grainmesh.cli.daemons import admin_token_in
from grainmesh.cli.store import Store
from grainmesh_api.errors import Error

if TYPE_CHECKING:
    from grainmesh_node.rpc.cells import Cells

_PROBE_TIMEOUT_S = 2.0


def is_cluster_folder(folder: str) -> bool:
    return (Path(folder).expanduser() / "cluster.json").is_file()


def folder_of(data: str) -> Path:
    return Path(data).expanduser().resolve()


def _check_nodes_let_us_in(cells: Cells) -> None:
    """A router that answers would otherwise make it look as if every node were down."""
    from grainmesh_api.status import may_be_tls
    from grainmesh_api.v1.cluster_pb2 import GetStatusRequest

    with suppress(Error):  # the command meets the same, and knows what it means
        cells.find()
    for link in cells.client(0).links if cells.catalog.cells else ():
        try:
            link.channel.ask("GetStatus", GetStatusRequest(), _PROBE_TIMEOUT_S)
            return
        except Error as error:
            if may_be_tls(error):
                cause = "this command talks to the nodes, which need --cluster-tls DIR"
                raise click.UsageError(cause) from None


@contextmanager
def cells_of(store: Store) -> Iterator[Cells]:
    """The cluster whose folder, router or node was named."""
    from grainmesh_api.addresses import parse_list
    from grainmesh_api.callers import metadata_of
    from grainmesh_api.dialing import Trust
    from grainmesh_node.rpc.cells import Cells
    from grainmesh_router.local import layout as layouts

    if store.data:
        layout = layouts.load(folder_of(store.data))
        token = store.token or admin_token_in(layout.admin_token_file)
        trust = Trust.of(cluster_tls=layout.cluster_tls)
        cells = Cells(layout.nodes(), layout.cluster, metadata_of(token or ""), trust)
    else:
        metadata = metadata_of(store.token or "")
        cells = Cells(parse_list(store.server, "server"), metadata=metadata, trust=store.trust())
    with closing(cells):
        if store.server and not store.cluster_tls and (store.ca or store.token):
            _check_nodes_let_us_in(cells)
        yield cells
