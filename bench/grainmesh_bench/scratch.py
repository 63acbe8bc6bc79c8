"""A cluster of real processes in a temporary folder, for a benchmark to use up."""

import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import psutil

from grainmesh_api.addresses import Address
from grainmesh_api.channel import Channel
from grainmesh_api.errors import Error
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_consensus.etcd import member
from grainmesh_consensus.etcd.client import Etcd
from grainmesh_node.cell.peers import SERVING
from grainmesh_router.local import layout as layouts
from grainmesh_router.local.cluster import LocalCluster, Options
from grainmesh_router.local.layout import Layout
from grainmesh_router.local.processes import GRAINMESH, Key

REPLICAS = 3
HEALING_S = 90.0

_POLL_S = 0.1
_ASK_S = 1.0


class TimedOut(Error):
    """What was waited for did not come about."""


def wait_for[R](what: str, reached: Callable[[], R | None], timeout_s: float = HEALING_S) -> R:
    """Polls until the answer is true. An error counts as "not yet"."""
    give_up_at = time.monotonic() + timeout_s
    while True:
        problem = ""
        try:
            if answer := reached():
                return answer
        except Error as error:
            problem = f": {error}"
        if time.monotonic() > give_up_at:
            raise TimedOut(f"waited {timeout_s:g} s for {what}{problem}")
        time.sleep(_POLL_S)


def node_of(key: Key) -> Key:
    return key._replace(role="node")


def member_of(key: Key) -> Key:
    return key._replace(role="etcd")


def pair_of(key: Key) -> list[Key]:
    return [member_of(key), node_of(key)]


class ScratchCluster(LocalCluster):
    """Its folder goes with it, unless `keep` is set or an error ends the block."""

    def __init__(self, layout: Layout, node_arguments: Sequence[str] = ()) -> None:
        member.executable()
        folder = Path(tempfile.mkdtemp(prefix="grainmesh-bench-"))
        layouts.write_json(folder / layouts.FILE, layout)
        # Not port 0: the system could give that one to a client while its router is down.
        arguments = ("--embedder=none", *node_arguments)
        super().__init__(folder, Options(port=layout.free_port(), node_arguments=arguments))
        self.keep = False
        self._starting = threading.Lock()

    def __exit__(self, *raised: object) -> None:
        self.kill(list(self.processes.children))
        super().__exit__()
        if not (self.keep or isinstance(raised[1], Exception)):
            shutil.rmtree(self.folder)

    def start(self, key: Key, program: Sequence[str] = GRAINMESH) -> None:
        with self._starting:  # each start rewrites the list of processes
            super().start(key, program)

    def restart(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self.start(key)

    def family(self, key: Key) -> list[psutil.Process]:
        """A running process, with the workers that it started."""
        if self.processes.is_running(key):
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(self.processes.children[key].pid)
                return [process, *(process.children() if key.role == "node" else ())]
        return []

    def kill(self, keys: Sequence[Key]) -> None:
        """SIGKILL, to all of them before waiting for any."""
        for process in [process for key in keys for process in self.family(key)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for key in keys:
            self.processes.children[key].wait()

    def nodes(self, cell: int) -> list[Key]:
        return [Key("node", cell, replica) for replica in self.layout.cells[cell].replicas]

    def bound(self, key: Key) -> Address:
        """Where a replica's node really listens, behind any proxy."""
        assert key.cell is not None and key.replica is not None
        replica = self.layout.cells[key.cell].replicas[key.replica]
        return Address.parse(replica.listen or replica.address)

    def channel(self, key: Key) -> closing[Channel]:
        return closing(Channel(str(self.bound(key))))

    def etcd(self, key: Key) -> closing[Etcd]:
        return closing(Etcd(str(member.client_address(self.bound(key)))))

    def status(self, key: Key) -> pb.GetStatusResponse:
        with self.channel(key) as channel:
            status: pb.GetStatusResponse = channel.ask("GetStatus", pb.GetStatusRequest(), _ASK_S)
        return status

    def leader(self, cell: int) -> Key:
        """The node beside the etcd member that leads."""

        def find() -> Key | None:
            for key in self.nodes(cell):
                with suppress(Error), self.etcd(key) as etcd:
                    status = etcd.status()
                    if status.leader == status.header.member_id:
                        return key
            return None

        return wait_for(f"a leader in cell {cell}", find)

    def await_whole(self, cell: int) -> None:
        """Until every member votes, and every node has caught up and serves."""
        for key in self.nodes(cell):
            wait_for(f"{key} to serve", partial(self._serves, key))

    def _serves(self, key: Key) -> bool:
        status = self.status(key)
        if status.state != SERVING:
            raise Error(f"it is {status.state} ({status.problem})")
        # The state may be from before a fault, and a read barrier cannot be.
        with self.channel(key) as channel, self.etcd(key) as etcd:
            channel.ask("GetCatalog", pb.GetCatalogRequest(linearizable=True), _ASK_S)
            return sum(not m.isLearner for m in etcd.members()) == REPLICAS
