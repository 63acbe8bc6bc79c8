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
from pathlib import Path
from typing import NamedTuple

from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_consensus.etcd import identity, member
from grainmesh_consensus.etcd.client import Etcd, Trimmed
from grainmesh_consensus.etcd.follower import Follower
from grainmesh_consensus.etcd.reader import Reader
from grainmesh_node import offline
from grainmesh_node.cell.config import ReplicaConfig
from grainmesh_node.state import cell_keys
from grainmesh_node.state.cell import OLDEST_FEATURE, Cell
from grainmesh_node.state.commands import RaiseFeature, pack
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage.database import Database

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


def recover(replicas: Sequence[ReplicaConfig], catalog: pb.Catalog | None) -> Recovered:
    """The best replica's member becomes a cluster of one. The others lose their etcd data.

    `catalog` is the newest that the other cells have, if there are any.
    """
    for config in replicas:  # whatever would keep etcd from starting is found before any change
        member.bound(config.listen or config.address, config.trust is not None)
    with ExitStack() as stack:
        survivors: list[tuple[ReplicaConfig, Follower, Machine, Database]] = []
        for config in (c for c in replicas if offline.has_database(c.data)):
            database = stack.enter_context(offline.open_database(config.data))
            follower = Follower(machine := Machine(database))
            if follower.identity:
                follower.identity.check_is_of(config.cluster, config.cell, str(config.data))
                survivors.append((config, follower, machine, database))
        if not survivors:
            raise InvalidArgument("no replica of the cell has any data to recover from")
        for config in replicas:
            _check_stopped(config)
        best, follower, machine, database = max(survivors, key=lambda found: _progress(found[1]))
        losses, unread = _apply_surviving_logs(replicas, follower)
        machine.sync()
        if catalog and machine.cell:
            if catalog.version < machine.catalog_version:
                catalog = machine.catalog() or catalog
            _check_slots(machine.cell, catalog)
            if catalog.version > machine.catalog_version:
                offline.write_catalog(database, catalog)
        assert follower.identity
        renewed = follower.identity.recovered_at(follower.position.index)
        # Once the entries are safe in RocksDB, a crash only means running this again.
        follower.bind(renewed)
        # Every other replica will copy this state, so here the rules can change for all at once.
        machine.apply(machine.applied, [pack(RaiseFeature(OLDEST_FEATURE), "", 0)])
        machine.sync()
        for config in replicas:
            if config in unread:
                kept = config.data / (member.UNREAD_FOLDER + renewed.epoch)
                (config.data / member.FOLDER).rename(kept)
            shutil.rmtree(config.data / member.FOLDER, ignore_errors=True)
        member.settle_transport(best.data, best.trust is not None)
        with _alone(best, initial_cluster_token=renewed.epoch) as etcd:
            identity.found(etcd, renewed)
        return Recovered(best.name, renewed.base_index, tuple(losses))


def _apply_surviving_logs(
    replicas: Sequence[ReplicaConfig], follower: Follower
) -> tuple[list[str], list[ReplicaConfig]]:
    """What may be lost, and the replicas whose members would not start."""
    losses: list[str] = []
    unread: list[ReplicaConfig] = []
    last_index = 0
    ahead = [config for config in replicas if member.has_data(config.data)]
    while ahead:
        # One member's entries may bridge the gap to another's, whose log is trimmed further.
        members, ahead, reached = ahead, [], follower.position.index
        for config in members:
            try:
                with _alone(config, force_new_cluster="true") as etcd:
                    last_index = max(last_index, own_last := _apply_rest(etcd, follower))
                ahead += [config] * (own_last > follower.position.index)
            except _WillNotStart as error:
                unread.append(config)
                losses.append(f"entries that only one member had may be lost: {error}")
        if follower.position.index == reached:
            break
    if (missing := last_index - follower.position.index) > 0:
        losses.append(f"{missing:,} entries are lost, as the log no longer reaches any replica")
    return losses, unread


def _check_slots(cell: Cell, catalog: pb.Catalog) -> None:
    """A state from before a move would give its slots two owners, or none."""
    owned = bytes(owner == cell.number for owner in catalog.owners)
    under_way = [move for move in catalog.moves[:1] if cell.number in (move.source, move.target)]
    # A target that is still copying has nothing that its source lacks.
    copying = cell.arriving and [cell.arriving.epoch] == [move.epoch for move in under_way]
    if cell.owned != owned or (not copying and (under_way or cell.leaving or cell.arriving)):
        raise InvalidArgument(
            f"what is left of cell {cell.number} is from before or during a slot move, so it no "
            "longer fits the other cells. Start a new cluster, and bring in one replica's folder "
            "of each cell with `grainmesh cluster adopt`, this cell's last",
            reason="ERR_RECOVERY",
        )


def catalog_in(folder: Path) -> pb.Catalog | None:
    """The catalog of a stopped replica."""
    if not offline.has_database(folder):
        return None
    with offline.open_database(folder) as database:
        return cell_keys.catalog(database.get)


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
    address = member.client_address(config.listen or config.address).on_this_host()
    with suppress(OSError), socket.create_connection(address, 2.0):
        raise InvalidArgument(f"the etcd member of {config.name} is running; stop the cell first")


class _WillNotStart(Unavailable):
    pass


@contextmanager
def _alone(config: ReplicaConfig, **start: str) -> Iterator[Etcd]:
    """Runs the replica's member as a cluster of one."""
    command = config.member_command(**start)
    listening = member.client_address((config.listen or config.address).on_this_host())
    log_path = config.data / "recovery.log"
    with (
        log_path.open("ab") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=member.environment()) as process,
        closing(Etcd(str(listening), config.trust, config.address.host)) as etcd,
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
