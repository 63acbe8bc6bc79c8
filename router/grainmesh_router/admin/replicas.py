"""Takes replicas and cells out of a cluster. Adding either is only a matter of starting it."""

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_node.rpc.cell_client import CellClient
from grainmesh_node.rpc.cells import Cells
from grainmesh_router.admin.status import DOWN, ask_replicas


def check_listed(cells: Cells, cell: int, name: str) -> None:
    cells.refresh()
    cells.client(cell)
    replicas = cells.catalog.cells[cell].replicas
    if name not in replicas:
        cause = f"cell {cell} has no replica {name!r:.80}; it has {', '.join(sorted(replicas))}"
        raise InvalidArgument(cause, field="replica")


def remove_replica(cells: Cells, cell: int, name: str) -> None:
    check_listed(cells, cell, name)
    replicas = cells.catalog.cells[cell].replicas
    others = [cells.link(address) for other, address in replicas.items() if other != name]
    if not others:
        raise InvalidArgument(f"{name} is the only replica of cell {cell}", field="replica")
    CellClient(f"cell {cell}", others).ask("RemoveReplica", pb.RemoveReplicaRequest(name=name))

    def unlist(catalog: pb.Catalog) -> None:
        catalog.cells[cell].replicas.pop(name, None)

    cells.update(unlist)


def check_removable(catalog: pb.Catalog, cell: int) -> None:
    if cell == 0:
        raise InvalidArgument(
            "cell 0 holds the catalog, so it stays even when drained", field="cell"
        )
    if cell in catalog.owners or any(cell in (m.source, m.target) for m in catalog.moves):
        raise InvalidArgument(f"cell {cell} still has slots; drain it first", field="cell")


def remove_cell(cells: Cells, cell: int) -> None:
    """Its nodes must have stopped, or they would list it again."""
    cells.refresh()
    cells.client(cell)
    check_removable(cells.catalog, cell)
    if any(answer.state != DOWN for answer in ask_replicas(cells, sizes=False)[cell].values()):
        raise InvalidArgument(f"cell {cell} still has nodes running; stop them first", field="cell")

    def unlist(catalog: pb.Catalog) -> None:
        check_removable(catalog, cell)
        catalog.cells.pop(cell, None)

    cells.update(unlist)
