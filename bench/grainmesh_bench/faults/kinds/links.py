"""Partitions and delays links, at the proxies."""

import time
from contextlib import ExitStack, closing

from grainmesh_api.channel import Channel
from grainmesh_api.errors import Unavailable
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_bench.faults import probes
from grainmesh_bench.faults.kinds.scene import Scene
from grainmesh_bench.scratch import member_of, pair_of
from grainmesh_router.local.processes import Key


def _confirm_leaderless(scene: Scene, key: Key) -> None:
    """A member that still heard a leader, or led anyone, would know of one."""
    with scene.cluster.etcd(key) as etcd:
        scene.confirm(f"{member_of(key)} to lose its leader", lambda: not etcd.status().leader)


def _round_trip_s(scene: Scene, key: Key, timeout_s: float) -> float:
    """To a node through its proxy; the timeout if there is no answer."""
    with closing(Channel(str(scene.cluster.dialled(key)))) as channel:
        started = time.monotonic()
        try:
            channel.ask("GetStatus", pb.GetStatusRequest(), timeout_s)
        except Unavailable:
            return timeout_s
        return time.monotonic() - started


def partition_member(scene: Scene) -> None:
    """Its node still hears from routers and clients, and so could serve them stale reads."""
    key = scene.victim()
    with scene.cluster.cutting([member_of(key)], peers_only=True):
        scene.violations += probes.check_minority(scene.cluster, key)
        _confirm_leaderless(scene, key)


def partition_replica(scene: Scene) -> None:
    """Its node and member hear only each other."""
    key = scene.victim()
    with scene.cluster.cutting(pair_of(key)):
        scene.confirm("the node to fall silent", lambda: _round_trip_s(scene, key, 0.5) == 0.5)
        _confirm_leaderless(scene, key)
        scene.linger(2.0)


def partition_cell(scene: Scene) -> None:
    """No member hears another."""
    nodes = scene.cluster.nodes(scene.cell)
    with ExitStack() as cuts:
        for key in nodes[1:]:
            cuts.enter_context(scene.cluster.cutting([member_of(key)], peers_only=True))
        scene.violations += probes.check_outage(scene.cluster, scene.cell)
        for key in nodes:
            _confirm_leaderless(scene, key)


def delay(scene: Scene) -> None:
    key, delay_s = scene.victim(), scene.random.choice((0.02, 0.08, 0.25))
    scene.detail += f", by {delay_s:g} s each way"
    with scene.cluster.cutting(pair_of(key), delay_s):
        scene.confirm("a slow answer", lambda: 2 * delay_s <= _round_trip_s(scene, key, 5) < 5)
        scene.linger(2.0)
