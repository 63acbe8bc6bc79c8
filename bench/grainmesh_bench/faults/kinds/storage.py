"""Fills disks, wipes them, and interrupts the checkpoints that replicas are restored from."""

import shutil
from contextlib import suppress

import psutil

import grainmesh
from grainmesh_api.limits import MIB
from grainmesh_bench.faults import probes
from grainmesh_bench.faults.kinds.scene import Scene
from grainmesh_bench.faults.rig.cluster import LOG_WINDOW_MIB
from grainmesh_bench.scratch import member_of
from grainmesh_consensus.etcd import member
from grainmesh_consensus.etcd.client import Etcd, Trimmed, rpc
from grainmesh_router.local import layout as layouts


def _limit_files(processes: list[psutil.Process], size_bytes: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.rlimit(psutil.RLIMIT_FSIZE, (size_bytes, psutil.RLIM_INFINITY))


def fill_node_disk(scene: Scene) -> None:
    """Every write to a file fails, with EFBIG in place of ENOSPC. The node must mend by itself."""
    cluster, key = scene.cluster, scene.victim()
    _limit_files(cluster.family(key), 0)
    try:
        scene.confirm("the node to fail", lambda: cluster.status(key).state == "failed")
        scene.linger()
    finally:
        _limit_files(cluster.family(key), psutil.RLIM_INFINITY)


def fill_member_disk(scene: Scene) -> None:
    """etcd exits when it cannot write its log, so it is started again."""
    cluster, key = scene.cluster, member_of(scene.victim())
    _limit_files(cluster.family(key), 0)
    try:
        scene.confirm("the member to exit", lambda: not cluster.processes.is_running(key))
    finally:
        with scene.down([key]):
            scene.linger()


def wipe(roles: tuple[str, ...], scene: Scene) -> None:
    victim = scene.victim()
    assert victim.replica is not None
    folder = layouts.replica_folder(scene.cluster.folder, scene.cell, victim.replica)
    with scene.down([key for key in (member_of(victim), victim) if key.role in roles]):
        for path in list(folder.iterdir()):
            if ("etcd" if path.name == member.FOLDER else "node") in roles:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def interrupt_checkpoint(side: str, scene: Scene) -> None:
    """Keeps a node down until the log has left it behind, and kills one end of its transfer."""
    cluster, key = scene.cluster, scene.victim()
    with scene.down([key]), cluster.etcd(key) as etcd, grainmesh.connect(cluster.address) as db:
        unseen = etcd.status().header.revision + 1
        namespace = probes.spare_namespace(cluster, scene.cell)
        # A refused write takes room in the log and none in the store.
        filler = {"context": {"filler": scene.random.randbytes(int(LOG_WINDOW_MIB * MIB))}}
        for _ in range(2):
            with suppress(grainmesh.NotFound):
                db.supersede("0" * 64, filler, namespace=namespace)
        scene.confirm("the log to be trimmed", lambda: _is_trimmed(etcd, unseen))
        trap = cluster.controls.set_trap(scene.cell, side)
    scene.revive_trapped(trap, scene.cell)


def _is_trimmed(etcd: Etcd, revision: int) -> bool:
    read = rpc.RequestOp(request_range=rpc.RangeRequest(key=b"any", revision=revision))
    try:
        etcd.txn(rpc.TxnRequest(success=[read]))
    except Trimmed:
        return True
    return False
