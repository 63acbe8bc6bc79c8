"""Two cells and two routers, with a proxy before every port of a replica and each node wrapped."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from grainmesh_api.addresses import Address
from grainmesh_api.channel import Channel
from grainmesh_api.slots import slot_of
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_bench.faults.rig.controls import Controls
from grainmesh_bench.faults.rig.network import Network
from grainmesh_bench.faults.rig.proxy import Cut
from grainmesh_bench.scratch import REPLICAS, ScratchCluster, wait_for
from grainmesh_router.local import layout as layouts
from grainmesh_router.local.cluster import ROUTER
from grainmesh_router.local.processes import GRAINMESH, Key

CELLS = (0, 1)
# Some seconds of the load, so that a replica catches up by pages after a short absence, and by a
# checkpoint after a long one.
LOG_WINDOW_MIB = 0.5

_SECOND_ROUTER = Key("router", None, 1)
_PORTS = {"node": (0,), "etcd": (1, 2)}  # counted from the replica's address


class RiggedCluster(ScratchCluster):
    def __init__(self) -> None:
        layout = layouts.new_layout(len(CELLS), REPLICAS)
        for cell in layout.cells.values():
            for replica in cell.replicas.values():
                replica.listen = f"localhost:{layout.free_port()}"
        super().__init__(layout, [f"--log-window={LOG_WINDOW_MIB}"])
        second = str(Address.parse(self.address).shifted(1))
        self.routers = {ROUTER: self.address, _SECOND_ROUTER: second}
        self.controls = Controls(
            self.folder / "controls", [key for cell in CELLS for key in self.nodes(cell)]
        )
        self._network = Network(
            {
                self.dialled(key).port + shift: self.bound(key).port + shift
                for key in self.keys()
                for shift in _PORTS[key.role]
            }
        )

    def __exit__(self, *raised: object) -> None:
        with closing(self._network):
            super().__exit__(*raised)

    def start(self, key: Key, program: Sequence[str] = GRAINMESH) -> None:
        if key != _SECOND_ROUTER:
            return super().start(key, self.controls.program(key) if key.role == "node" else program)
        address, nodes = self.routers[key], ",".join(self.layout.nodes())
        options = [f"--nodes={nodes}", f"--port={Address.parse(address).port}"]
        with self._starting:
            return self.processes.start(key, address, [*program, "router", *options])

    def up(self) -> None:
        super().up()
        self.start(_SECOND_ROUTER)
        self.await_routers()

    def await_routers(self) -> None:
        for key, address in self.routers.items():
            with closing(Channel(address)) as channel:
                wait_for(str(key), partial(channel.ask, "GetCatalog", pb.GetCatalogRequest(), 1))

    def dialled(self, key: Key) -> Address:
        """The proxy of a replica's node."""
        assert key.cell is not None and key.replica is not None
        return Address.parse(self.layout.cells[key.cell].replicas[key.replica].address)

    def owner(self, namespace: str) -> int:
        return self.cells.catalog.owners[slot_of(namespace)]

    @contextmanager
    def cutting(
        self, inside: Iterable[Key], delay_s: float | None = None, peers_only: bool = False
    ) -> Iterator[None]:
        """Parts these processes from all others, or members only from other members."""
        keys = list(inside)
        shifts = slice(-1 if peers_only else 0, None)
        ports = {self.dialled(k).port + shift for k in keys for shift in _PORTS[k.role][shifts]}
        pids = {self.processes.children[key].pid for key in keys}
        with self._network.cutting(Cut(frozenset(ports), frozenset(pids), delay_s)):
            yield
