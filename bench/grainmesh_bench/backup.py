"""Times a backup and its restores at two sizes, as the commands that an operator runs."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import grainmesh
from grainmesh_bench.scale import corpus, processes
from grainmesh_bench.scale.figures import MB, Figure
from grainmesh_bench.scratch import REPLICAS, ScratchCluster
from grainmesh_bench.workload import Workload
from grainmesh_node.storage.folder import size_bytes
from grainmesh_router.local import layout as layouts

_NAMESPACES = 20
_FORGOTTEN_A_BATCH = 5


class _Run(NamedTuple):
    report: dict[str, Any]
    seconds: float
    peak_mb: float


def _command(*words: object) -> _Run:
    started = time.perf_counter()
    with (
        processes.Command(*words, "--json") as command,
        processes.Peak(command.process.pid) as peak,
    ):
        report = command.report()
    return _Run(report, time.perf_counter() - started, peak.mb)


def _fill(folder: Path, grains: int, seed: int, vectors: bool) -> list[tuple[str, str]]:
    """Returns one grain in a hundred, each with its namespace."""
    workload, some = Workload(seed, _NAMESPACES), []
    with grainmesh.open(folder, embedder="none") as db:
        for number, first in enumerate(range(0, grains, corpus.BATCH)):
            name, count = (
                workload.namespaces[number % _NAMESPACES],
                min(corpus.BATCH, grains - first),
            )
            items = corpus.items(workload.sample(name) for _ in range(count))
            for item, vector in zip(items, workload.vectors(count * vectors), strict=False):
                item["vector"] = vector
            some += [(a, name) for a in db.add_batch(items, namespace=name)[:_FORGOTTEN_A_BATCH]]
    return some


def _at_size(root: Path, grains: int, seed: int, vectors: bool, cluster: bool) -> Iterator[Figure]:
    def timed(what: str, wanted: int, *words: object) -> Iterator[Figure]:
        run = _command(*words)
        corpus.expect_grains(what, run.report["grains"], wanted)
        yield Figure(f"{grains:,} grains: {what}", run.seconds, "s")
        yield Figure(f"{grains:,} grains: {what}, peak memory", run.peak_mb, "MB")

    store, saved, later = root / "store", root / "backup", root / "tombstones"
    doomed = _fill(store, grains, seed, vectors)
    yield from timed("backup of a folder", grains, "backup", saved, "--data", store)
    yield Figure(f"{grains:,} grains: size of the backup", size_bytes(saved) / MB, "MB")
    yield from timed("check-backup", grains, "check-backup", saved)
    yield from timed("restore to a folder", grains, "restore", saved, "--data", root / "restored")
    started = time.perf_counter()
    with grainmesh.open(root / "restored", embedder="none"):
        yield Figure(f"{grains:,} grains: its first open", time.perf_counter() - started, "s")

    with grainmesh.open(store, embedder="none") as db:
        for address, name in doomed:
            db.forget(address, namespace=name)
    export = ("backup", later, "--tombstones-only", "--data", store)
    yield from timed("export of 1% as tombstones", len(doomed), *export)
    erasing = ("restore", saved, "--tombstones", later, "--data", root / "erased")
    yield from timed("restore with them", grains - len(doomed), *erasing)

    if cluster:
        with ScratchCluster(layouts.new_layout(1, REPLICAS)) as scratch:
            scratch.up()
            there = ("--server", scratch.address)
            yield from timed("restore to a cell of three", grains, "restore", saved, *there)
            yield from timed("backup through its router", grains, "backup", root / "again", *there)


def run(
    sizes: list[int], seed: int, vectors: bool, cluster: bool, scratch: Path | None
) -> Iterator[Figure]:
    for grains in sizes:
        with processes.scratch_folder(scratch) as root:
            yield from _at_size(root, grains, seed, vectors, cluster)
