"""What a running replica does by itself: check its health, trim the log, and tend the catalog."""

from collections.abc import Sequence

from grainmesh_api import deadlines
from grainmesh_api.errors import Error, Unavailable
from grainmesh_api.slots import SLOTS
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_consensus.etcd.client import Etcd
from grainmesh_consensus.etcd.entries import Position
from grainmesh_consensus.etcd.trimming import FULL_BYTES
from grainmesh_node.cell import mover
from grainmesh_node.cell.attestation import Attestation
from grainmesh_node.cell.config import ReplicaConfig
from grainmesh_node.cell.membership import Membership
from grainmesh_node.cell.peers import BEHIND, SERVING, Peers
from grainmesh_node.node import Node
from grainmesh_node.routine import Routine
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.state import commands
from grainmesh_node.state.commands import put_catalog
from grainmesh_node.state.transaction import Transaction

NO_QUORUM = "no quorum"


def stored_catalog(node: Node) -> pb.Catalog | None:
    with node.in_use():
        return node.machine.catalog()


class Duties:
    def __init__(
        self,
        config: ReplicaConfig,
        node: Node,
        membership: Membership,
        etcd: Etcd,
        cells: Cells,
        peers: Peers,
    ) -> None:
        assert membership.log and membership.follower and membership.follower.identity
        self._config = config
        self._node = node
        self._log, self._follower = membership.log, membership.follower
        self._trimmer, self._log_epoch = membership.trimmer, membership.follower.identity.epoch
        self._etcd = etcd
        self._cells = cells
        self._peers = peers
        self._embedding_depends_on: object = None
        self.state = SERVING
        self.durable = Position(0, 0)
        self.leader_id = self.term = self.log_bytes = self.log_used_bytes = 0
        self.catalog_version = 0
        self.disk_shortage = ""
        node.database.room.disk = f"the disk of replica {config.name} of cell {config.cell}"
        identity = membership.follower.identity
        self.attestation = Attestation(identity, node.machine, etcd, cells, peers)
        self._moves = Routine("moves", 0.5, self._move_slots)
        self._catalog = Routine("catalog", 2.0, self._tend_catalog)
        self._routines = [
            Routine("health", 0.5, self._check_health),
            Routine("peers", 0.5, self._tend_cell),
            self._catalog,
            self._moves,
            *self.attestation.routines,
        ]

    def start(self) -> None:
        self._node.machine.observers.append(self._observe)
        self._observe(0, ())
        for routine in self._routines:
            routine.start()

    @property
    def problem(self) -> str:
        problems = (routine.problem for routine in self._routines if routine.problem)
        return self.disk_shortage or next(problems, "")

    def _observe(self, _index: int, _transactions: Sequence[Transaction]) -> None:
        self.attestation.see_moves()
        if self._node.machine.catalog_version != self.catalog_version:
            self.catalog_version = self._node.machine.catalog_version
            self._moves.wake()

    def _check_health(self) -> None:
        self.disk_shortage = self._node.database.room.shortage
        if failure := self._node.views.texts.failure:
            self._log.halt(failure)  # opening the node again mends the index
            return
        applied = self._follower.position
        if applied != self.durable:
            try:
                self._node.machine.sync()
            except Exception as error:
                self._log.halt(error)
                return
            self.durable = applied
        try:
            status = self._etcd.status()
            self.leader_id, self.term, self.log_bytes = (
                status.leader,
                status.raftTerm,
                status.dbSize,
            )
            self.log_used_bytes = status.dbSizeInUse
            self._log.full = status.dbSizeInUse > FULL_BYTES
            with deadlines.within(1.0):
                self._log.barrier()
        except Unavailable as error:
            self.state = BEHIND if error.reason == "ERR_NOT_READY" else NO_QUORUM
            raise
        self.state = SERVING
        self.attestation.see_leader(status.leader, status.raftTerm)

    def _tend_cell(self) -> None:
        peers, cell = self._peers, self._node.machine.cell
        assert cell
        directory = peers.directory
        peers.poll()
        shortages = (a.disk_shortage for n, a in peers.answers.items() if n != self._config.name)
        self._node.database.room.elsewhere = next(filter(None, shortages), "")
        if peers.directory != directory:
            self._catalog.wake()
        if self._embedding_depends_on != (now := (peers.embedders(), cell.handovers)):
            self._embedding_depends_on = now
            self._node.reconsider_embedding()
        if self.state == NO_QUORUM:
            return
        peers.promote_learners()
        if safe := peers.safe_position(self._log_epoch):
            self._trimmer.trim(safe, self.log_used_bytes)
        if (feature := peers.common_feature()) > cell.feature:
            self._node.propose(commands.RaiseFeature(feature))

    def _tend_catalog(self) -> None:
        config, cells, directory = self._config, self._cells, self._peers.directory
        own = stored_catalog(self._node)
        if own:
            cells.take(own)
        if not self._peers.is_first_up() or not directory:
            return
        if own is None and config.cell == 0:
            first = pb.Catalog(cluster=config.cluster, version=1, owners=[0] * SLOTS)
            first.cells[0].replicas.update(directory)
            self._node.propose(put_catalog(first))
            self._catalog.wake()
            return
        if config.cell != 0:
            cells.refresh()
        listed = cells.catalog.cells.get(config.cell)
        if listed is None or dict(listed.replicas) != directory:
            cells.update(self._list_own_cell)
        if cells.catalog.version > self._node.machine.catalog_version and config.cell != 0:
            self._node.propose(put_catalog(cells.catalog))

    def _list_own_cell(self, catalog: pb.Catalog) -> None:
        replicas = catalog.cells[self._config.cell].replicas
        strangers = replicas and set(replicas.values()).isdisjoint(self._peers.directory.values())
        if strangers and not self._node.machine.catalog_version:
            raise Error(f"the cluster already has another cell {self._config.cell}")
        replicas.clear()
        replicas.update(self._peers.directory)

    def _move_slots(self) -> None:
        catalog = stored_catalog(self._node) if self._peers.is_first_up() else None
        if catalog and catalog.moves and catalog.moves[0].target == self._config.cell:
            self._cells.take(catalog)
            mover.carry_out(catalog.moves[0], self._node, self._cells, self._should_move)

    def _should_move(self) -> bool:
        return not self._moves.closing and self._peers.is_first_up()

    def stop(self) -> None:
        for routine in self._routines:
            routine.stop()

    def close(self) -> None:
        for routine in self._routines:
            routine.close()
