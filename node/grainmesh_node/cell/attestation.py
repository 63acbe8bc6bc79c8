"""Records a cell's quorum outcomes in the system namespace.

Each replica notes what it sees for itself, and lists digests of that in its status. Any replica
that finds one of its own listed by a majority proposes the grain, and apply keeps the first.
"""

import threading
from collections import deque
from contextlib import suppress
from typing import Any

import msgspec

from grainmesh_api import deadlines
from grainmesh_api.errors import Unavailable
from grainmesh_api.governance import SYSTEM_NAMESPACE
from grainmesh_api.slots import slot_of
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_consensus.etcd.client import Etcd, rpc
from grainmesh_consensus.etcd.identity import Identity
from grainmesh_node.cell import outcomes
from grainmesh_node.cell.outcomes import Outcome
from grainmesh_node.cell.peers import Peers
from grainmesh_node.routine import Routine
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.state import commands
from grainmesh_node.state.machine import Machine

_MAX_WITNESSED = 32
_MAX_UNRECORDED = 256
_PROPOSAL_TIMEOUT_S = 1.0
# etcd does not number its memberships, so this key follows them and its version counts them.
_VOTERS = b"voters"


class Attestation:
    def __init__(
        self,
        log: Identity,
        machine: Machine,
        etcd: Etcd,
        cells: Cells,
        peers: Peers,
    ) -> None:
        self._log = log
        self._machine = machine
        self._etcd = etcd
        self._cells = cells
        self._peers = peers
        self._lock = threading.Lock()
        self._witnessed: dict[bytes, Outcome | None] = {}  # None once a majority has seen it
        self._unrecorded: deque[commands.Attest] = deque(maxlen=_MAX_UNRECORDED)
        self._leadership = (0, 0)
        self._handovers = -1
        self._recorder = Routine("attest", 1.0, self._record)
        self.routines = [Routine("witness", 0.5, self._compare), self._recorder]

    @property
    def witnessed(self) -> list[bytes]:
        with self._lock:
            return list(self._witnessed)

    def _see(self, outcome: Outcome) -> None:
        with self._lock:
            self._witnessed.setdefault(outcome.digest(self._log), outcome)
            if len(self._witnessed) > _MAX_WITNESSED:
                del self._witnessed[next(iter(self._witnessed))]

    def see_leader(self, member_id: int, term: int) -> None:
        """Call this after each barrier, with what the member said before it.

        A member names a new leader before it names the new term, so the pair counts only when it
        is the same on both sides of a barrier.
        """
        before, self._leadership = self._leadership, (member_id, term)
        if before == self._leadership and (leader := self._peers.name_of(member_id)):
            self._see(outcomes.election(leader, term))

    def see_moves(self) -> None:
        """Call this after each entry. At its activation, a move is still first in the catalog."""
        cell = self._machine.cell
        if cell and cell.handovers != self._handovers:
            self._handovers = cell.handovers
            for move in (self._machine.catalog() or pb.Catalog()).moves[:1]:
                if (move.target, move.epoch, None) == (cell.number, cell.last_epoch, cell.arriving):
                    self._see(outcomes.slot_move(move))

    def _see_members(self) -> None:
        read = rpc.RequestOp(request_range=rpc.RangeRequest(key=_VOTERS, serializable=True))
        found = self._etcd.txn(rpc.TxnRequest(success=[read])).responses[0].response_range.kvs
        noted, generation = (found[0].value, found[0].version) if found else (b"", 0)
        if noted == _roll(self._peers.members):
            self._see(outcomes.membership([n for n, _ in msgspec.json.decode(noted)], generation))
        # Read after the key and from the same member, so the key never goes back to an older list.
        elif (present := _roll(self._etcd.members())) != noted:
            same = rpc.Compare(key=_VOTERS, target=rpc.Compare.VERSION, version=generation)
            put = rpc.RequestOp(request_put=rpc.PutRequest(key=_VOTERS, value=present))
            self._etcd.txn(rpc.TxnRequest(compare=[same], success=[put]))

    def _compare(self) -> None:
        with suppress(Unavailable):
            self._see_members()
        answers, now_ms = self._peers.answers, self._peers.now_ms()
        with self._lock:
            for digest, outcome in self._witnessed.items():
                if outcome is None:
                    continue
                voters = outcome.details.get("members") or self._peers.voters
                witnesses = [n for n in voters if n in answers and digest in answers[n].witnessed]
                if len(witnesses) >= (majority := len(voters) // 2 + 1):
                    self._witnessed[digest] = None
                    self._unrecorded.append(
                        outcome.attested(self._log, witnesses, majority, now_ms)
                    )
                    self._recorder.wake()

    def _record(self) -> None:
        """Waits until the cell has joined, since the cluster may yet refuse it its number."""
        owners = self._cells.catalog.owners if self._machine.catalog_version else None
        while owners and self._unrecorded and not self._recorder.closing:
            oldest = self._unrecorded[0]
            try:
                with deadlines.within(_PROPOSAL_TIMEOUT_S):
                    self._cells.client(owners[slot_of(SYSTEM_NAMESPACE)]).propose(oldest, 0)
            except Unavailable:
                return
            with self._lock, suppress(ValueError):  # newer ones may have pushed it out
                self._unrecorded.remove(oldest)


def _roll(members: list[Any]) -> bytes:
    """With their ids, since a wiped member comes back as another under the same name."""
    return msgspec.json.encode(sorted((m.name, m.ID) for m in members if not m.isLearner))
