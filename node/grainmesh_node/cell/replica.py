"""Keeps a node running as a replica: opens it, and reopens or restores it when it has to stop."""

import logging
import random
import shutil
import threading
from contextlib import ExitStack, closing
from typing import NamedTuple

from grainmesh_api.errors import PASSING, Error, InvalidArgument, Unavailable
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_consensus.etcd import identity
from grainmesh_consensus.etcd.client import Trimmed
from grainmesh_consensus.etcd.reader import Reader
from grainmesh_consensus.etcd.spool import Spool
from grainmesh_node import clock
from grainmesh_node.cell import checkpoints
from grainmesh_node.cell.config import ReplicaConfig
from grainmesh_node.cell.duties import Duties
from grainmesh_node.cell.membership import Interrupted, Membership
from grainmesh_node.cell.peers import DRAINING, SERVING, Peers
from grainmesh_node.node import Node
from grainmesh_node.purge.cell import CellPurge
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.state.cell import SUPPORTED_FEATURE
from grainmesh_node.storage.folder import DataFolder

logger = logging.getLogger(__name__)

STARTING, RESTORING, FAILED = "starting", "restoring", "failed"

_REOPEN_AFTER_S = 1.0
_ANY_PEER = ""


class Running(NamedTuple):
    node: Node
    duties: Duties
    purge: CellPurge


class Replica:
    """`ended` is set when the replica has stopped, and `fatal` says why if it was not closed."""

    def __init__(self, config: ReplicaConfig) -> None:
        self.config = config
        self.running: Running | None = None
        self.fatal: Error | None = None
        self.draining = False
        self.ended = threading.Event()
        self._etcd = config.own_etcd()
        self.cells = Cells(config.join, config.cluster, trust=config.trust)
        self.peers = Peers(config, self._etcd, self.cells, self.status)
        self._membership: Membership | None = None
        self._state, self._problem = STARTING, ""
        self._reindex = config.reindex
        self._restore_from: str | None = None
        self._restores = 0
        self._closing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="grainmesh-replica", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def require_running(self) -> Running:
        if running := self.running:
            return running
        cause = f"replica {self.config.name} of cell {self.config.cell} is {self._state}"
        raise Unavailable(cause, reason="ERR_NOT_READY")

    def _run(self) -> None:
        try:
            while True:
                self._wake.clear()
                if self._closing:
                    return
                try:
                    self._serve(None if self._restore_from is None else self._restore())
                except Interrupted:
                    pass
                except Exception as error:
                    self._stumble(error)
        except Error as error:
            self.fatal = error
        finally:
            self.ended.set()

    def _stumble(self, error: Exception) -> None:
        """Decides what follows a stop. Raises what neither a restore nor a retry can mend."""
        reason = error.reason if isinstance(error, Error) else "ERR_STORAGE"
        if isinstance(error, Trimmed) or reason == "ERR_INTEGRITY":
            logger.warning("restoring from a peer: %s", error)
            self._restore_from = self._restore_from or _ANY_PEER
            return
        if reason not in (*PASSING, "ERR_STORAGE", "ERR_RESTORE"):
            raise error
        if str(error) != self._problem:
            logger.warning("%s; trying again", error, exc_info=not isinstance(error, Error))
        self._state = RESTORING if reason == "ERR_RESTORE" else FAILED
        self._problem = str(error)
        self._wake.clear()
        if not self._closing:
            self._wake.wait(_REOPEN_AFTER_S)

    def _serve(self, spool: Spool | None) -> None:
        config = self.config
        membership = Membership(config, self._etcd, self.cells, self.peers, spool, self._wake)
        self._state, self._membership = STARTING, membership
        with ExitStack() as stack:
            stack.callback(setattr, self, "_membership", None)
            stack.callback(membership.close)
            node = Node(
                config.data,
                embedder=config.embedder,
                qdrant_url=config.qdrant_url,
                reindex=self._reindex,
                purge_after_s=config.purge_after_s,
                role=membership,
            )
            stack.callback(node.close)
            if node.catalog.keyring().guards and not config.trust:
                raise InvalidArgument("this store has tokens, so its nodes need --cluster-tls")
            self._reindex, self._problem = False, ""
            checkpoints.remove_leftovers(node.folder)
            self.peers.poll()  # the first write needs the cell's time
            duties = Duties(config, node, membership, self._etcd, self.cells, self.peers)
            stack.callback(duties.close)
            stack.callback(node.log.close)  # which ends whatever the duties and callers wait for
            stack.callback(duties.stop)
            duties.start()
            membership.started()
            assert membership.log
            purge = CellPurge(config, node, membership.log, self._etcd, self.cells, self.peers)
            node.purger.start(purge.begin)
            stack.callback(node.purger.stop)
            self.running = Running(node, duties, purge)
            stack.callback(setattr, self, "running", None)
            self._wake.wait()
            if membership.log.halted:
                raise membership.log.halted

    def restore(self, source: str) -> None:
        self._restore_from = source
        self._wake.set()

    def _restore(self) -> Spool:
        self._state = RESTORING
        try:
            with closing(DataFolder(self.config.data)) as folder:
                spool = self._fetch(folder)
                if self._restore_from:  # a repair distrusts the indexes too
                    shutil.rmtree(folder.text_index, ignore_errors=True)
                    shutil.rmtree(folder.vector_index, ignore_errors=True)
        except (Unavailable, OSError) as error:
            self._restore_from = _ANY_PEER
            raise Unavailable(f"no checkpoint yet: {error}", reason="ERR_RESTORE") from None
        self._restore_from = None
        self._restores += 1
        return spool

    def _fetch(self, folder: DataFolder) -> Spool:
        founded = identity.read(self._etcd)
        if founded is None:
            raise identity.founded_again()
        founded.identity.check_is_of(self.config.cluster, self.config.cell, "the log")
        self.peers.poll()
        sources = [self.peers.directory[n] for n in self.peers.up() if n != self.config.name]
        if not (self._restore_from or sources):
            raise Unavailable("no other replica of the cell is up")
        channel = self.cells.link(self._restore_from or random.choice(sources)).channel
        checkpoints.remove_leftovers(folder)
        # The spool starts first, so it reaches back to before the checkpoint.
        spool = Spool(Reader(self._etcd, founded), folder.path)
        try:
            request = pb.ReadCheckpointRequest(log_epoch=founded.identity.epoch)
            pieces = channel.stream("ReadCheckpoint", request)
            checkpoints.receive(folder, pieces, lambda: not self._closing)
        except BaseException:
            spool.close()
            raise
        return spool

    def status(self) -> pb.GetStatusResponse:
        config, membership, running = self.config, self._membership, self.running
        status = pb.GetStatusResponse(
            name=config.name,
            cluster=config.cluster,
            cell=config.cell,
            state=self._state,
            problem=membership.waiting_for if membership else self._problem,
            wall_ms=clock.wall_ms(),
            supported_feature=SUPPORTED_FEATURE,
            restores=self._restores,
            voters=self.peers.voters,
        )
        if membership and (follower := membership.follower) and follower.identity:
            status.log_epoch, status.applied_index = (
                follower.identity.epoch,
                follower.position.index,
            )
        status.blank = bool(membership and membership.follower and not status.log_epoch)
        if running and (cell := running.node.machine.cell):
            node, duties, _ = running
            status.state, status.problem = duties.state, duties.problem
            if self.draining and status.state == SERVING:
                status.state = DRAINING
            status.durable_index, status.durable_revision = duties.durable
            status.leader, status.term = self.peers.name_of(duties.leader_id), duties.term
            status.log_bytes, status.catalog_version = duties.log_bytes, duties.catalog_version
            status.feature, status.slots = cell.feature, sum(cell.owned)
            status.arrived_keys = cell.arriving.keys if cell.arriving else 0
            status.disk_shortage = duties.disk_shortage
            status.embeds = node.can_embed
            status.witnessed.extend(duties.attestation.witnessed)
        return status

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        self.cells.close()
        if self._thread.is_alive():
            self._thread.join()
        self.peers.close()
        self._etcd.close()
