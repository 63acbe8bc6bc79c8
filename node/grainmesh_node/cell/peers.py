"""What a replica learns from the others of its cell: who is up, the time, and what is durable."""

import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from grainmesh_api.addresses import Address
from grainmesh_api.errors import Error, InvalidArgument
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_consensus.etcd import member
from grainmesh_consensus.etcd.client import Etcd
from grainmesh_consensus.etcd.entries import Position
from grainmesh_node import clock
from grainmesh_node.cell.config import ReplicaConfig
from grainmesh_node.rpc.cells import Cells

SERVING, BEHIND, DRAINING = "serving", "behind", "draining"
UP = (SERVING, BEHIND, DRAINING)

_DIRECTORY = b"replica/"
_POLL_TIMEOUT_S = 1.5
_TOLERATED_SKEW_MS = 2000


class Peers:
    """Only fresh answers count, so what a replica said before its disk was wiped never does."""

    def __init__(
        self,
        config: ReplicaConfig,
        etcd: Etcd,
        cells: Cells,
        own_status: Callable[[], pb.GetStatusResponse],
    ) -> None:
        self._config = config
        self._etcd = etcd
        self._cells = cells
        self._own_status = own_status
        self._pollers = ThreadPoolExecutor(4, "grainmesh-peers")
        self._clock = clock.Clock()  # which guards a replica that has no peers to compare with
        self._offset_ms = clock.wall_ms() - clock.steady_ms()
        self.members: list[Any] = []
        self.directory: dict[str, str] = {}  # the cell's nodes, by name
        self.answers: dict[str, pb.GetStatusResponse] = {}

    def register(self) -> None:
        name, address = self._config.name, str(self._config.address)
        if self._read_directory().get(name) != address:
            self._etcd.put(_DIRECTORY + name.encode(), address.encode())

    def _read_directory(self) -> dict[str, str]:
        return {name.decode(): at.decode() for name, at in self._etcd.under(_DIRECTORY).items()}

    def poll(self) -> None:
        with suppress(Error):  # without its own member, a replica goes by what it last knew
            self.members, self.directory = self._etcd.members(), self._read_directory()
        others = [address for name, address in self.directory.items() if name != self._config.name]
        answers = [*filter(None, self._pollers.map(self._ask, others))]
        own_offset_ms = self._clock.now_ms() - clock.steady_ms()
        self._agree_on_time(own_offset_ms, [offset_ms for _, offset_ms in answers])
        self.answers = {a.name: a for a, _ in answers} | {self._config.name: self._own_status()}

    def _ask(self, address: str) -> tuple[pb.GetStatusResponse, int] | None:
        try:
            answer = self._cells.link(address).channel.get_status(_POLL_TIMEOUT_S)
        except Error:
            return None
        ours = (answer.cluster, answer.cell) == (self._config.cluster, self._config.cell)
        return (answer, answer.wall_ms - clock.steady_ms()) if ours else None

    def _agree_on_time(self, own_ms: int, others_ms: list[int]) -> None:
        """One wrong clock cannot move the median. Of two, the earlier is the harmless one."""
        if not others_ms and len(self.directory) > 1:
            others_ms = [self._offset_ms, self._offset_ms]
        agreed_ms = statistics.median_low([own_ms, *others_ms])
        self._offset_ms = own_ms if abs(own_ms - agreed_ms) <= _TOLERATED_SKEW_MS else agreed_ms

    def now_ms(self) -> int:
        return clock.steady_ms() + self._offset_ms

    @property
    def voters(self) -> list[str]:
        return sorted(m.name for m in self.members if not m.isLearner)

    def name_of(self, member_id: int) -> str:
        return next((m.name for m in self.members if member_id == m.ID), "")

    def safe_position(self, log_epoch: str) -> Position | None:
        """The last entry that a majority of the voters has on disk."""
        voters = self.voters
        durable = sorted(
            Position(answer.durable_index, answer.durable_revision)
            for name, answer in self.answers.items()
            if name in voters and answer.log_epoch == log_epoch
        )
        majority = len(voters) // 2 + 1
        return durable[-majority] if len(durable) >= majority else None

    def common_feature(self) -> int:
        """The highest feature version that every replica has; 0 while one does not answer."""
        names = {*self.directory, *(m.name for m in self.members)}
        answers = self.answers
        return min(answers[name].supported_feature if name in answers else 0 for name in names)

    def up(self) -> list[str]:
        return sorted(name for name, answer in self.answers.items() if answer.state in UP)

    def is_first_up(self) -> bool:
        """Picks one replica for work that several could do, but need not."""
        return self.up()[:1] == [self._config.name]

    def embedders(self) -> list[str]:
        return [name for name in self.up() if self.answers[name].embeds]

    def promote_learners(self) -> None:
        for learner in (m for m in self.members if m.isLearner and m.name):
            with suppress(Error):  # etcd refuses until the learner has caught up
                self._etcd.promote(learner.ID)

    def remove(self, name: str) -> None:
        if name == self._config.name:
            raise InvalidArgument("a replica cannot remove itself; ask another one", field="name")
        self.poll()
        staying = [voter for voter in self.voters if voter != name]
        if len(set(staying) & set(self.up())) <= len(staying) // 2:
            raise InvalidArgument(f"without {name}, too few replicas are up to form a majority")
        address = self.directory.get(name)
        secure = self._config.trust is not None
        url = member.peer_url(Address.parse(address), secure) if address else None
        for old in (m for m in self.members if m.name == name or url in m.peerURLs):
            self._etcd.remove_member(old.ID)
        self._etcd.delete(_DIRECTORY + name.encode())

    def close(self) -> None:
        self._pollers.shutdown()


def chosen_for(namespace: str, names: list[str]) -> str:
    """The same replica for as long as it is among the names, whoever else comes and goes."""
    return max(names, key=lambda name: blake2b(f"{name}/{namespace}".encode()).digest())
