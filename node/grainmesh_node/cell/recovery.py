"""Founds a cell's log anew after its quorum is lost for good, from the best state that is left.

The cell must be stopped. What only the lost members had stored is lost with them.
"""

import shutil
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

    def summary(self) -> str:
        return (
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
        for config in (c for c in replicas if member.has_data(c.data)):
            with suppress(_WillNotStart), _alone(config, force_new_cluster="true") as etcd:
                _apply_rest(etcd, follower)
        assert follower.identity
        renewed = follower.identity.recovered_at(follower.position.index)
        # Once the entries are safe in RocksDB, a crash only means running this again.
        follower.bind(renewed)
        for config in replicas:
            shutil.rmtree(config.data / member.FOLDER, ignore_errors=True)
        with _alone(best, initial_cluster_token=renewed.epoch) as etcd:
            identity.found(etcd, renewed)
        return Recovered(best.name, renewed.base_index)


def _progress(follower: Follower) -> tuple[int, int]:
    return len(
        follower.identity.recovered_from if follower.identity else ()
    ), follower.position.index


def _apply_rest(etcd: Etcd, follower: Follower) -> None:
    """A member may hold acknowledged entries that no surviving node has applied."""
    founded = identity.read(etcd)
    if founded and founded.identity == follower.identity:
        reader = Reader(etcd, founded)
        if (head := reader.head()).index > follower.position.index:
            with suppress(Trimmed):
                for entry in reader.pages(follower.position, head):
                    follower.apply(entry)


def _check_stopped(config: ReplicaConfig) -> None:
    address = member.client_address(config.listen or config.address)
    with closing(Etcd(str(address))) as etcd, suppress(Unavailable):
        etcd.members()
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
