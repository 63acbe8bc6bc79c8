"""The memory that two nodes take while one, wiped, copies the other's checkpoint."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack

import grainmesh
from grainmesh import Client, Error
from grainmesh_bench.scale import corpus, processes
from grainmesh_bench.scale.corpus import BATCH
from grainmesh_bench.scale.figures import MB, NODE_MEMORY_MB, Figure
from grainmesh_bench.scratch import HEALING_S, ScratchCluster, wait_for
from grainmesh_bench.workload import Workload
from grainmesh_consensus.etcd import member
from grainmesh_node.cell.peers import SERVING
from grainmesh_node.storage.folder import size_bytes
from grainmesh_router.local import layout as layouts

_NAMESPACE = "bench-checkpoint"
_SLOWEST_GRAINS_A_SECOND = 1_000


def figures(cluster: ScratchCluster, db: Client, grains: int, seed: int) -> Iterator[Figure]:
    """Adds that many grains to a cluster of one cell, and then wipes one of its nodes."""
    workload = Workload(seed, 0)
    for first in range(0, grains, BATCH):
        corpus.add_all(db, [workload.sample(_NAMESPACE) for _ in range(min(BATCH, grains - first))])
    cluster.await_whole(0)

    wiped, *peers = cluster.nodes(0)
    assert wiped.replica is not None
    folder = layouts.replica_folder(cluster.folder, 0, wiped.replica)
    cluster.kill([wiped])
    for path in [path for path in folder.iterdir() if path.name != member.FOLDER]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with cluster.etcd(wiped) as etcd:  # or the node could catch up from a short log alone
        etcd.compact(etcd.status().header.revision)

    before_mb = [processes.resident_mb(cluster.family(key)) for key in peers]
    started = time.perf_counter()
    cluster.start(wiped)
    with ExitStack() as watching:
        pids = [cluster.processes.children[key].pid for key in (wiped, *peers)]
        receiver, *senders = [watching.enter_context(processes.Peak(pid)) for pid in pids]
        patience_s = HEALING_S + grains / _SLOWEST_GRAINS_A_SECOND
        wait_for("the wiped node", lambda: cluster.status(wiped).state == SERVING, patience_s)
    spent_s = time.perf_counter() - started
    if not cluster.status(wiped).restores:
        raise Error("the wiped node came back without a checkpoint")
    with grainmesh.connect(str(cluster.bound(wiped))) as restored:
        found = restored.count(namespace=_NAMESPACE, consistency="local")
        corpus.expect_grains("the restored namespace", found, grains)

    rise_mb = max(peak.mb - mb for peak, mb in zip(senders, before_mb, strict=True))
    yield Figure("checkpoint: size", size_bytes(folder / "rocksdb") / MB, "MB")
    yield Figure("checkpoint: from start to serving", spent_s, "s")
    yield Figure("checkpoint: rise of the sender's memory", rise_mb, "MB")
    yield Figure("checkpoint: the receiver's peak memory", receiver.mb, "MB", under=NODE_MEMORY_MB)
