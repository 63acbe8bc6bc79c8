"""Founds a cell's log anew after its quorum is lost for good, from the best state that is left.

The cell must be stopped. What only the lost members had stored is lost with them, and so is an
entry that no surviving node applied and that no surviving member had marked as committed.
"""

import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple

from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_consensus.etcd import identity, member
from grainmesh_consensus.etcd.client import Etcd, Trimmed
from grainmesh_consensus.etcd.follower import Follower
from grainmesh_consensus.etcd.reader import Reader
from grainmesh_node.cell.config import ReplicaConfig
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.folder import DataFolder

_START_TIMEOUT_S = 30.0


class Recovered(NamedTuple):
    replica: str
    entries: int
    losses: tuple[str, ...] = ()

    def summary(self) -> str:
        return "".join(f"Warning: {loss}.\n" for loss in self.losses) + (
            f"The cell now rests on {self.replica}, at entry {self.entries:,}. Start it, and start "
            "the other replicas without their old etcd folders; they copy from it."
        )


def recover(replicas: Sequence[ReplicaConfig]) -> Recovered:
    """The best replica's member becomes a cluster of one. The others lose their etcd data."""
    with ExitStack() as stack:
        survivors: list[tuple[ReplicaConfig, Follower]] = []
        for config in (c for c in replicas if (c.data / "rocksdb").exists()):
            folder = stack.enter_context(closing(DataFolder(config.data)))
            follower = Follower(Machine(stack.enter_context(closing(Database(folder.rocksdb)))))
            if follower.identity:
                follower.identity.check_is_of(config.cluster, config.cell, str(config.data))
                survivors.append((config, follower))
        if not survivors:
            raise InvalidArgument("no replica of the cell has any data to recover from")
        for config in replicas:
            _check_stopped(config)
        best, follower = max(survivors, key=lambda pair: _progress(pair[1]))
        losses: list[str] = []
        last_index = 0
        for config in (c for c in replicas if member.has_data(c.data)):
            try:
                with _alone(config, force_new_cluster="true") as etcd:
                    last_index = max(last_index, _apply_rest(etcd, follower))
            except _WillNotStart as error:
                losses.append(f"entries that only one member had may be lost: {error}")
        if (missing := last_index - follower.position.index) > 0:
            losses.append(f"{missing:,} entries are lost, as the log no longer reaches {best.name}")
        assert follower.identity
        renewed = follower.identity.recovered_at(follower.position.index)
        # Once the entries are safe in RocksDB, a crash only means running this again.
        follower.bind(renewed)
        for config in replicas:
            shutil.rmtree(config.data / member.FOLDER, ignore_errors=True)
        with _alone(best, initial_cluster_token=renewed.epoch) as etcd:
            identity.found(etcd, renewed)
        return Recovered(best.name, renewed.base_index, tuple(losses))


def _progress(follower: Follower) -> tuple[int, int]:
    recoveries = len(follower.identity.recovered_from) if follower.identity else 0
    return recoveries, follower.position.index


def _apply_rest(etcd: Etcd, follower: Follower) -> int:
    """Applies the entries that no surviving node had, and gives the index of the member's last."""
    founded = identity.read(etcd)
    if founded is None or founded.identity != follower.identity:
        return 0
    reader = Reader(etcd, founded)
    if (head := reader.head()).index > follower.position.index:
        with suppress(Trimmed):
            for entry in reader.pages(follower.position, head):
                follower.apply(entry)
    return head.index


def _check_stopped(config: ReplicaConfig) -> None:
    """A member that starts without a quorum answers no call, but it does hold its port."""
    address = member.client_address(config.listen or config.address).loopback()
    with suppress(OSError), socket.create_connection(address, 2.0):
        raise InvalidArgument(f"the etcd member of {config.name} is running; stop the cell first")


class _WillNotStart(Unavailable):
    pass


@contextmanager
def _alone(config: ReplicaConfig, **start: str) -> Iterator[Etcd]:
    """Runs the replica's member as a cluster of one."""
    listen = config.listen or config.address
    command = member.command(config.data, config.name, config.address, listen, **start)
    log_path = config.data / "recovery.log"
    with (
        log_path.open("ab") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=member.environment()) as process,
        closing(Etcd(str(member.client_address(listen)))) as etcd,
    ):
        try:
            deadline = time.monotonic() + _START_TIMEOUT_S
            while not _answers(etcd):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise _WillNotStart(f"etcd did not start for {config.name}; see {log_path}")
                time.sleep(0.05)
            yield etcd
        finally:
            process.terminate()


def _answers(etcd: Etcd) -> bool:
    try:
        identity.read(etcd)
    except Unavailable:
        return False
    return True
