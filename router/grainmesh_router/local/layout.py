"""`cluster.json`: which replicas a local cluster has, and the ports picked for them."""

import os
import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import msgspec

from grainmesh_api.addresses import Address
from grainmesh_api.errors import InvalidArgument
from grainmesh_node.cell.config import ReplicaConfig
from grainmesh_node.storage.folder import check_format, check_restored
from grainmesh_router import whole_files

FILE = "cluster.json"
FORMAT = 1
HTTP_OFFSET = 3  # from a node's port to its HTTP port

# Below the range from which the system numbers outgoing connections, so they stay free.
_PORTS = range(20_000, 32_000, 4)


class ReplicaLayout(msgspec.Struct, omit_defaults=True):
    address: str  # the node's; its etcd member has the next two ports
    listen: str | None = None  # if `address` is a proxy's


class CellLayout(msgspec.Struct):
    replicas: dict[int, ReplicaLayout]
    founded: bool = False
    next_replica: int = 0  # a number is never given to a second replica


class _Versioned(msgspec.Struct, kw_only=True):
    format: int = FORMAT


class Layout(_Versioned, forbid_unknown_fields=True):
    cluster: str
    cells: dict[int, CellLayout]
    next_cell: int = 0
    router: str = ""  # where the last run listened
    no_embedder: bool = False  # a model is in the cells' logs, but the choice of none is not
    starts: int = 0  # raised to ask the running launcher to start whatever has stopped
    cluster_tls: str | None = None  # of the last run, for the commands that are given the folder
    admin_token_file: str | None = None  # likewise

    def add_cell(self, replicas: int) -> int:
        number, self.next_cell = self.next_cell, self.next_cell + 1
        self.cells[number] = CellLayout({})
        for _ in range(replicas):
            self.add_replica(number)
        return number

    def cell(self, number: int) -> CellLayout:
        if number not in self.cells:
            raise InvalidArgument(f"the cluster has no cell {number}", field="cell")
        return self.cells[number]

    def add_replica(self, number: int) -> int:
        cell = self.cell(number)
        replica, cell.next_replica = cell.next_replica, cell.next_replica + 1
        cell.replicas[replica] = ReplicaLayout(f"localhost:{self.free_port()}")
        return replica

    def free_port(self) -> int:
        """The first of four ports in a row that nothing has."""
        replicas = [r for cell in self.cells.values() for r in cell.replicas.values()]
        taken = {Address.parse(at).port for r in replicas for at in (r.address, r.listen) if at}
        ports = (port for port in random.sample(_PORTS, len(_PORTS)) if port not in taken)
        return next(port for port in ports if all(_is_free(port + i) for i in range(4)))

    def nodes(self, cell: int | None = None) -> list[str]:
        cells = self.cells.values() if cell is None else [self.cell(cell)]
        return [replica.address for c in cells for replica in c.replicas.values()]

    def config(self, folder: Path, cell: int, replica: int) -> ReplicaConfig:
        replicas = self.cell(cell).replicas
        listen = replicas[replica].listen
        return ReplicaConfig(
            data=replica_folder(folder, cell, replica),
            cluster=self.cluster,
            cell=cell,
            name=replica_name(replica),
            replicas={replica_name(n): Address.parse(r.address) for n, r in replicas.items()},
            listen=Address.parse(listen) if listen else None,
            may_found=not self.cells[cell].founded,
            join=tuple(self.nodes(0)),
            cluster_tls=Path(self.cluster_tls) if self.cluster_tls else None,
        )


def replica_name(replica: int) -> str:
    return f"r{replica}"


def replica_folder(folder: Path, cell: int, replica: int) -> Path:
    return folder / f"cell-{cell}" / replica_name(replica)


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def new_layout(cells: int, replicas: int) -> Layout:
    layout = Layout(f"local-{os.urandom(4).hex()}", {})
    for _ in range(cells):
        layout.add_cell(replicas)
    return layout


def load(folder: Path) -> Layout:
    try:
        text = (folder / FILE).read_bytes()
        if (found := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
            cause = f"{folder / FILE} has format {found}, and this Grainmesh reads format {FORMAT}"
            raise InvalidArgument(f"{cause}; upgrade Grainmesh", reason="ERR_VERSION")
        return msgspec.json.decode(text, type=Layout)
    except FileNotFoundError:
        cause = f"{folder} is not a cluster's folder: it has no {FILE}"
        raise InvalidArgument(f"{cause}, which `grainmesh cluster up` makes") from None
    except msgspec.DecodeError as error:
        raise InvalidArgument(f"{folder / FILE} cannot be read: {error}") from None


def check_formats(folder: Path) -> None:
    """Of a cluster's folder and its replicas', if it is one. It only reads."""
    check_restored(folder)
    if (folder / FILE).exists():
        for number, cell in load(folder).cells.items():
            for replica in cell.replicas:
                check_format(replica_folder(folder, number, replica))


def write_json(path: Path, value: object) -> None:
    whole_files.replace(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


@contextmanager
def editing(folder: Path) -> Iterator[Layout]:
    load(folder)
    with filelock.FileLock(folder / "layout.lock"):
        layout = load(folder)
        yield layout
        write_json(folder / FILE, layout)
