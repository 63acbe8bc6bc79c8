"""A node's role as a replica: how it joins its cell's log, and what it leaves to its peers."""

import threading
from collections.abc import Callable

import msgspec

from grainmesh_api import deadlines
from grainmesh_api.errors import Unavailable
from grainmesh_consensus.etcd import identity
from grainmesh_consensus.etcd.client import Etcd, Trimmed
from grainmesh_consensus.etcd.follower import Follower
from grainmesh_consensus.etcd.identity import Founded, Identity
from grainmesh_consensus.etcd.log import EtcdLog
from grainmesh_consensus.etcd.spool import Spool
from grainmesh_consensus.etcd.trimming import Trimmer
from grainmesh_consensus.log import Refused
from grainmesh_node.cell.config import ReplicaConfig
from grainmesh_node.cell.peers import Peers, chosen_for
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.state import commands
from grainmesh_node.state.cell import SUPPORTED_FEATURE
from grainmesh_node.state.cell_operations import check_feature, check_not_outdated
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage.records import Model

_RETRY_S = 0.05
_LEAVE_TICKS_FOR_MS = 500


class Interrupted(Exception):
    """The replica is to stop, or to restore, before it has finished starting."""


class Membership:
    """`wake` is set when the log halts, and by whoever wants the node closed."""

    def __init__(
        self,
        config: ReplicaConfig,
        etcd: Etcd,
        cells: Cells,
        peers: Peers,
        spool: Spool | None,
        wake: threading.Event,
    ) -> None:
        self._config = config
        self._etcd = etcd
        self._cells = cells
        self._peers = peers
        self._spool = spool
        self._wake = wake
        self.trimmer = Trimmer(etcd, config.log_window_bytes)
        self.follower: Follower | None = None
        self.log: EtcdLog | None = None
        self.waiting_for = ""
        self._started = False

    def open_log(self, machine: Machine) -> EtcdLog:
        """Returns once the machine has caught up. Raises Trimmed if that takes a checkpoint."""
        config = self._config
        self.follower = follower = Follower(machine)
        check_feature(machine.cell)
        if follower.identity:
            follower.identity.check_is_of(config.cluster, config.cell, f"the folder {config.data}")
        elif machine.applied:
            raise Refused(
                f"{config.data} is an embedded store's folder; give the node a new one, and bring "
                "this one in with `grainmesh cluster adopt`"
            )
        founded = self.persist(lambda: self._find_log(follower.identity))
        self._check_history(follower, founded.identity)
        check_not_outdated(machine.cell)  # only now, since a checkpoint may replace the state
        self.persist(self._peers.register)
        spool, self._spool = self._spool, None
        self.log = log = EtcdLog(self._etcd, founded, follower, self.trimmer, spool, self._wake.set)
        try:
            self.persist(log.barrier)
            if machine.cell is None:
                first = commands.pack(commands.Found(config.cell, SUPPORTED_FEATURE), "", 0)
                self.persist(lambda: log.append([first]))
        except BaseException:
            log.close()
            raise
        return log

    def _find_log(self, known: Identity | None) -> Founded:
        config = self._config
        founded = identity.read(self._etcd)
        if founded is None and known:
            raise identity.founded_again()
        if founded is None and config.may_found:
            identity.found(self._etcd, Identity(config.cluster, config.cell, identity.new_epoch()))
            founded = identity.read(self._etcd)
        if founded is None:
            raise Unavailable("the cell is not founded yet; a new cell's nodes need --found")
        founded.identity.check_is_of(
            config.cluster, config.cell, f"the log at {self._etcd.address}"
        )
        return founded

    def _check_history(self, follower: Follower, log: Identity) -> None:
        own = follower.identity
        if own is None and not log.base_index:
            follower.bind(log)
        elif own is None:
            raise Trimmed("the log was recovered from a replica's state")
        elif own.epoch in log.recovered_from and follower.position.index <= log.base_index:
            raise Trimmed("the log was recovered from another replica's state")
        elif own.epoch in log.recovered_from:
            raise Refused(
                f"this replica has entries up to {follower.position.index}, and its cell was "
                f"recovered from entry {log.base_index}. Recover from this replica instead, or "
                "delete its folder to give those entries up"
            )
        elif own != log:
            raise identity.founded_again()

    def persist[R](self, attempt: Callable[[], R]) -> R:
        """While the node starts, an outage is waited out."""
        while True:
            try:
                with deadlines.within(1.0):
                    result = attempt()
            except Unavailable as error:
                if self._started:
                    raise
                self.waiting_for = str(error)
            else:
                self.waiting_for = ""
                return result
            if self._wake.wait(_RETRY_S):
                raise (self.log and self.log.halted) or Interrupted()

    def started(self) -> None:
        self._started = True

    def now_ms(self) -> int:
        return self._peers.now_ms()

    def tick_delay_ms(self) -> int:
        return 0 if self._peers.is_first_up() else _LEAVE_TICKS_FOR_MS

    def embeds(self, namespace: str) -> bool:
        names = self._peers.embedders()
        return bool(names) and chosen_for(namespace, names) == self._config.name

    def agree_on_model(self, change: commands.SetModel) -> Model | None:
        """Cell 0 decides, so that namespaces can move between cells with their vectors."""
        if self._config.cell == 0:
            return change.model
        agreed: Model | None = msgspec.convert(self._cells.client(0).propose(change), Model | None)
        return agreed

    def collection(self, _replica_id: bytes) -> str:
        """A checkpoint carries its peer's id, so the replica's name stands in for that."""
        return f"grainmesh-{self._config.cluster}-{self._config.cell}-{self._config.name}"

    def close(self) -> None:
        if self._spool:
            self._spool.close()
