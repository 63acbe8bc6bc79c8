"""Watches etcd's size through full-speed ingest into one cell: whole, and with a replica down."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import msgspec

import grainmesh
from grainmesh_bench.scratch import REPLICAS, ScratchCluster, member_of, pair_of
from grainmesh_bench.workload import Workload
from grainmesh_consensus.etcd import member
from grainmesh_router.local import layout as layouts
from grainmesh_router.local.processes import Key

BATCH = 500
WRITERS = 4
NAMESPACES = 100

_SAMPLE_EVERY_S = 0.25


class Peaks(msgspec.Struct):
    database_bytes: int = 0
    resident_bytes: int = 0


class Half(msgspec.Struct):
    replicas_up: int
    seconds: float
    grains: int
    grains_per_second: int
    members: dict[str, Peaks]


class Report(msgspec.Struct):
    halves: list[Half]


class _Writer:
    """Makes each batch as it goes and keeps only a count, so a long run takes no more memory."""

    def __init__(self, seed: int) -> None:
        self._workload = Workload(seed, NAMESPACES)
        self.grains = 0

    def run(self, db: grainmesh.Client, stopped: threading.Event) -> None:
        workload = self._workload
        try:
            while not stopped.is_set():
                namespace = workload.random.choice(workload.namespaces)
                samples = (workload.sample(namespace) for _ in range(BATCH))
                batch = [{"grain_type": s.grain_type, "fields": s.fields} for s in samples]
                self.grains += len(db.add_batch(batch, namespace=namespace))
        finally:
            stopped.set()  # a failed write ends the run


def _sample(cluster: ScratchCluster, key: Key, peaks: Peaks) -> None:
    assert key.cell is not None and key.replica is not None
    running = cluster.family(key)
    if not running:
        raise grainmesh.Error(f"{key} has stopped; see {cluster.processes.log_path(key)}")
    folder = layouts.replica_folder(cluster.folder, key.cell, key.replica) / member.FOLDER
    database_bytes = (folder / "member" / "snap" / "db").stat().st_size
    peaks.database_bytes = max(peaks.database_bytes, database_bytes)
    peaks.resident_bytes = max(peaks.resident_bytes, running[0].memory_info().rss)


def _half(
    cluster: ScratchCluster, writers: list[_Writer], seconds: float, stopped: threading.Event
) -> Half:
    members = {member_of(k): Peaks() for k in cluster.nodes(0) if cluster.processes.is_running(k)}
    started, before = time.monotonic(), sum(writer.grains for writer in writers)
    while time.monotonic() - started < seconds and not stopped.wait(_SAMPLE_EVERY_S):
        for key, peaks in members.items():
            _sample(cluster, key, peaks)
    spent_s, grains = time.monotonic() - started, sum(w.grains for w in writers) - before
    named = {f"r{key.replica}": peaks for key, peaks in members.items()}
    return Half(len(members), round(spent_s, 1), grains, round(grains / spent_s), named)


def run(seconds: float, progress: Callable[[Half], object]) -> Report:
    writers, stopped = [_Writer(seed) for seed in range(WRITERS)], threading.Event()
    halves: list[Half] = []
    with ScratchCluster(layouts.new_layout(1, REPLICAS)) as cluster:
        cluster.up()
        with grainmesh.connect(cluster.address) as db, ThreadPoolExecutor(WRITERS) as threads:
            writing = [threads.submit(writer.run, db, stopped) for writer in writers]
            try:
                for _ in range(2):
                    if halves:
                        cluster.kill(pair_of(cluster.leader(0)))
                    halves.append(_half(cluster, writers, seconds / 2, stopped))
                    progress(halves[-1])
            finally:
                stopped.set()
            for future in writing:
                future.result()
    return Report(halves)
