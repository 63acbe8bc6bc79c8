"""What a fault is given to work with."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from grainmesh_bench.faults.history import Violation
from grainmesh_bench.faults.rig.cluster import RiggedCluster
from grainmesh_bench.scratch import HEALING_S, TimedOut, wait_for
from grainmesh_router.local.processes import Key

_TAKES_EFFECT_S = 15.0


class Missed(Exception):
    """The fault did not take effect, so it does not count."""


@dataclass
class Scene:
    cluster: RiggedCluster
    cell: int
    random: random.Random
    detail: str = ""  # whom the fault struck, and how
    violations: list[Violation] = field(default_factory=list)  # found by probes

    def victim(self) -> Key:
        """A node of the cell: half of the time the leader's, since that hurts most."""
        leader = self.cluster.leader(self.cell)
        followers = [key for key in self.cluster.nodes(self.cell) if key != leader]
        key = self.random.choice([leader, leader, *followers])
        self.detail = f"r{key.replica}, {'the leader' if key == leader else 'a follower'}"
        return key

    def router(self) -> Key:
        key = self.random.choice(list(self.cluster.routers))
        self.detail = str(key)
        return key

    def linger(self, longest_s: float = 1.0) -> None:
        time.sleep(self.random.uniform(0.2, 1) * longest_s)

    def confirm(
        self, what: str, happened: Callable[[], object], timeout_s: float = _TAKES_EFFECT_S
    ) -> None:
        try:
            wait_for(what, happened, timeout_s)
        except TimedOut as error:
            raise Missed(str(error)) from None

    @contextmanager
    def down(self, keys: list[Key]) -> Iterator[None]:
        self.cluster.kill(keys)
        try:
            yield
        finally:
            self.cluster.restart(keys)

    def revive_trapped(self, trap: Path, cell: int) -> None:
        """Waits for a node of the cell to die in the trap, and starts it again."""
        cluster = self.cluster

        def dead() -> list[Key]:
            return [key for key in cluster.nodes(cell) if not cluster.processes.is_running(key)]

        try:
            self.confirm(f"a node {trap.name}", lambda: not trap.exists() and dead(), HEALING_S)
        finally:
            trap.unlink(missing_ok=True)
        self.detail += f"; {dead()[0]} died {trap.name}"
        self.linger()
        cluster.start(dead()[0])
