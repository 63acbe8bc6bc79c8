"""Times how long writes stop when a cell's leader is killed, node and etcd member at once."""

import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import msgspec

import grainmesh
from grainmesh_bench.scratch import REPLICAS, ScratchCluster, pair_of, wait_for
from grainmesh_router.local import layout as layouts

_PAUSE_S = 0.005  # between two writes
_STEADY_S = 1.5  # before a kill, so that the router has taken the last victim back


class Report(msgspec.Struct):
    rounds_s: list[float]
    median_s: float


class _Writer:
    """One write at a time, so the one that a kill catches must end before the next begins."""

    def __init__(self, db: grainmesh.Client) -> None:
        self._db = db
        self.writes: list[tuple[float, float]] = []  # when each began, and was acknowledged
        self.stopped = threading.Event()

    def run(self) -> None:
        while not self.stopped.wait(_PAUSE_S):
            began = time.monotonic()
            self._db.add("event", {"content": f"write {len(self.writes)}"})
            self.writes.append((began, time.monotonic()))

    def first_acknowledged(self, begun_after: float) -> float:
        return wait_for(
            "a write", lambda: next((end for at, end in self.writes if at > begun_after), None)
        )


def _one_round(cluster: ScratchCluster, writer: _Writer) -> float:
    cluster.await_whole(0)
    time.sleep(_STEADY_S)
    victims = pair_of(cluster.leader(0))
    killed_at = time.monotonic()
    cluster.kill(victims)
    resumed_at = writer.first_acknowledged(begun_after=time.monotonic())
    cluster.restart(victims)
    return round(resumed_at - killed_at, 3)


def run(rounds: int, progress: Callable[[float], object]) -> Report:
    rounds_s: list[float] = []
    with ScratchCluster(layouts.new_layout(1, REPLICAS)) as cluster:
        cluster.up()
        with grainmesh.connect(cluster.address) as db, ThreadPoolExecutor(1) as thread:
            writer = _Writer(db)
            writing = thread.submit(writer.run)
            try:
                for _ in range(rounds):
                    rounds_s.append(_one_round(cluster, writer))
                    progress(rounds_s[-1])
            finally:
                writer.stopped.set()
                writing.result()
    return Report(rounds_s, round(statistics.median(rounds_s), 3))
