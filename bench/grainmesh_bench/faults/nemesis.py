"""Deals the faults: every kind in a shuffled deck, and then the next deck."""

import itertools
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal, NamedTuple

from grainmesh_api.errors import Error
from grainmesh_bench.faults.history import Violated, Violation
from grainmesh_bench.faults.kinds import links, moves, processes, storage
from grainmesh_bench.faults.kinds.scene import Missed, Scene
from grainmesh_bench.faults.rig.cluster import CELLS, RiggedCluster

_MAX_MISSES = 3  # of one kind in a row


class Fault(NamedTuple):
    """Two faults overlap if one is within each cell. Others have the cluster to themselves."""

    strike: Callable[[Scene], None]
    scope: Literal["cell", "cluster"] = "cell"
    every: int = 1  # decks


FAULTS = {
    "kill node": Fault(partial(processes.kill, processes.node)),
    "kill member": Fault(partial(processes.kill, processes.member)),
    "kill leader": Fault(partial(processes.kill, processes.leader)),
    "kill router": Fault(partial(processes.kill, processes.router), "cluster"),
    "kill majority": Fault(processes.kill_majority, "cluster"),
    "kill everything": Fault(partial(processes.kill, processes.everything), "cluster"),
    "pause node": Fault(partial(processes.pause, processes.node)),
    "pause member": Fault(partial(processes.pause, processes.member)),
    "pause router": Fault(partial(processes.pause, processes.router), "cluster"),
    "partition member": Fault(links.partition_member),
    "partition replica": Fault(links.partition_replica),
    "partition cell": Fault(links.partition_cell, "cluster"),
    "delay links": Fault(links.delay),
    "clock forwards": Fault(partial(processes.skew_clock, 1)),
    "clock back": Fault(partial(processes.skew_clock, -1)),
    "fill node disk": Fault(storage.fill_node_disk),
    "fill member disk": Fault(storage.fill_member_disk),
    "wipe node": Fault(partial(storage.wipe, ("node",))),
    "wipe member": Fault(partial(storage.wipe, ("etcd",))),
    "wipe replica": Fault(partial(storage.wipe, ("node", "etcd"))),
    "kill checkpoint sender": Fault(partial(storage.interrupt_checkpoint, "send")),
    "kill checkpoint receiver": Fault(partial(storage.interrupt_checkpoint, "receive")),
    **{f"interrupt {s}": Fault(partial(moves.interrupt, s), "cluster") for s in moves.STEPS},
    # It moves all the data there is, which late in a long run takes as long as a deck.
    "drain and rebalance": Fault(moves.drain, "cluster", every=5),
}


def rounds(seed: int) -> Iterator[list[str]]:
    """The kinds that strike together, without end."""
    rng = random.Random(seed)
    for number in itertools.count():
        deck = [kind for kind, fault in FAULTS.items() if number % fault.every == 0]
        rng.shuffle(deck)
        while deck:
            kinds = [deck.pop()]
            partner = next((kind for kind in deck if FAULTS[kind].scope == "cell"), None)
            if partner and FAULTS[kinds[0]].scope == "cell" and rng.random() < 0.8:
                deck.remove(partner)
                kinds.append(partner)
            yield kinds


class Nemesis:
    def __init__(self, cluster: RiggedCluster, seed: int, say: Callable[[str], object]) -> None:
        self.dealt: Counter[str] = Counter()  # only those that took effect
        self.missed: Counter[str] = Counter()
        self.violations: list[Violation] = []
        self._cluster = cluster
        self._rounds = rounds(seed)
        self._random = random.Random(seed)
        self._say = say

    def deal(self) -> None:
        """Deals one round, and returns when the cluster is whole again."""
        kinds, cells = next(self._rounds), self._random.sample(CELLS, len(CELLS))
        scenes = [Scene(self._cluster, c, random.Random(self._random.random())) for c in cells]
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._inflict, kinds, scenes))
        # Or the next fault could restart a process that has crashed, and so hide that.
        for key, child in self._cluster.processes.children.items():
            if child.poll() is not None:
                raise Violated("crashed", key, f"exit code {child.returncode}, during {kinds}")

    def _inflict(self, kind: str, scene: Scene) -> None:
        fault, started = FAULTS[kind], time.monotonic()
        label = f"{kind} in cell {scene.cell}" if fault.scope == "cell" else kind
        for _ in range(_MAX_MISSES):
            try:
                missed = self._attempt(fault, scene)
            except Error as error:
                raise Violated("did not heal", f"{label} ({scene.detail})", str(error)) from error
            for violation in scene.violations:
                self._say(f"{label}: {violation}")
                self.violations.append(violation)
            scene.violations.clear()
            if missed is None:
                self.dealt[kind] += 1
                spent_s = time.monotonic() - started
                self._say(f"{label}, {spent_s:.1f} s{': ' * bool(scene.detail)}{scene.detail}")
                return
            self.missed[kind] += 1
            self._say(f"{label} missed: {missed}")
        raise Violated("no effect", label, f"{_MAX_MISSES} times in a row: {missed}")

    def _attempt(self, fault: Fault, scene: Scene) -> Missed | None:
        cluster, missed = self._cluster, None
        try:
            fault.strike(scene)
        except Missed as error:
            missed = error
        for cell in [scene.cell] if fault.scope == "cell" else CELLS:
            cluster.await_whole(cell)
        cluster.await_routers()
        return missed
