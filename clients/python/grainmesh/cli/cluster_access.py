"""How the commands that look after a cluster reach it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from grainmesh.cli.daemons import admin_token_in
from grainmesh.cli.options import Store

if TYPE_CHECKING:
    from grainmesh_node.rpc.cells import Cells


def is_cluster_folder(folder: str) -> bool:
    return (Path(folder).expanduser() / "cluster.json").is_file()


def folder_of(data: str) -> Path:
    return Path(data).expanduser().resolve()


@contextmanager
def cells_of(store: Store) -> Iterator["Cells"]:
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
        yield cells
