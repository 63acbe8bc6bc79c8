"""A replica's share in the purge of its cell: staged parts, checkpoints and its etcd member.

No replica leads. Each starts its peers, cleans its own folder, and records the purge once all of
them are clean, since until then a peer could hand the bytes back.
"""

import time

from grainmesh_api.errors import Unavailable
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_consensus.etcd import member
from grainmesh_consensus.etcd.client import Etcd
from grainmesh_consensus.etcd.entries import Position
from grainmesh_consensus.etcd.log import EtcdLog
from grainmesh_consensus.etcd.scrubbing import MemberScrub
from grainmesh_node.cell import checkpoints
from grainmesh_node.cell.config import ReplicaConfig
from grainmesh_node.cell.peers import UP, Peers
from grainmesh_node.node import Node
from grainmesh_node.purge import replicas
from grainmesh_node.purge.ledger import Target
from grainmesh_node.purge.purger import Finish
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.storage.folder import sync_folder

_ASK_EVERY_S = 0.1


class CellPurge:
    def __init__(
        self,
        config: ReplicaConfig,
        node: Node,
        log: EtcdLog,
        etcd: Etcd,
        cells: Cells,
        peers: Peers,
    ) -> None:
        self._config = config
        self._node, self._purger = node, node.purger
        self._log = log
        self._etcd = etcd
        self._cells = cells
        self._peers = peers
        self._scrubbed = 0  # the last erasure of which this folder is clean

    def answer(self, request: pb.PurgeReplicaRequest) -> pb.PurgeReplicaResponse:
        self._log.barrier()
        erased = self._purger.ledger.erased
        reply = pb.PurgeReplicaResponse(last_erasure=erased, replicas=self._replicas())
        try:
            reply.done = self._purger.ask(Target(request.erasure, request.asked_ms))
        except Unavailable as error:
            reply.problem = error.cause
        reply.scrubbed = reply.done or self._scrubbed >= min(request.erasure, erased)
        return reply

    def _replicas(self) -> dict[str, str]:
        members = {m.name or f"{m.ID:x}": "" for m in self._peers.members}
        return members | self._peers.directory

    def begin(self, target: Target) -> Finish:
        # etcd keeps the log's last entry, which the clearing also keeps from being one to purge.
        cleared = self._purger.persist(self._log.clear_parts)
        # A member may apply an entry before it has written it, but not the one after.
        self._purger.persist(self._log.barrier)
        scrub = MemberScrub(self._etcd, self._config.data, cleared.revision)
        return lambda: self._finish(target, cleared, scrub)

    def _finish(self, target: Target, cleared: Position, scrub: MemberScrub) -> None:
        wait_until, folder = self._purger.wait_until, self._node.folder
        being_sent = checkpoints.copies_in(folder)
        self._purger.persist(lambda: self._ask_peers(target))
        wait_until(lambda: self._all_have(cleared))
        wait_until(lambda: not being_sent & checkpoints.copies_in(folder))
        while not (self._scrubbed >= target.erasure and scrub.has_lasted()):
            self._scrubbed = 0
            scrub.run(wait_until, lambda: self._all_have(cleared))
            for changed in scrub.folders:
                sync_folder(changed)
            self._scrubbed = target.erasure
        # It may be the only copy of acknowledged writes, so deleting it is for a person to decide.
        for unread in self._config.data.glob(f"{member.UNREAD_FOLDER}*"):
            cause = f"a recovery left {unread}, which may hold erased grains; salvage or delete it"
            raise Unavailable(cause, reason="ERR_PURGE")
        wait_until(lambda: self._peers_are_clean(target))
        if not scrub.has_lasted():
            raise Unavailable("its etcd member was sent a database meanwhile", reason="ERR_PURGE")

    def _all_have(self, position: Position) -> bool:
        """Compacting past a replica would cost it a checkpoint."""
        answers = self._peers.answers
        for name in self._replicas():
            if name not in answers or answers[name].state not in UP:
                state = answers[name].state if name in answers else "down"
                raise replicas.away(self._config.cell, name, f"its state is {state!r}")
        return all(answer.durable_index >= position.index for answer in answers.values())

    def _ask_peers(self, target: Target) -> list[pb.PurgeReplicaResponse]:
        others = {name: at for name, at in self._replicas().items() if name != self._config.name}
        return [*replicas.ask_each(self._cells, self._config.cell, others, target).values()]

    def _peers_are_clean(self, target: Target) -> bool:
        if all(reply.scrubbed for reply in self._ask_peers(target)):
            return True
        time.sleep(_ASK_EVERY_S)
        return False
