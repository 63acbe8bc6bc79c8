"""Kills processes with SIGKILL, pauses them with SIGSTOP, and sets their clocks wrong."""

import time
from collections.abc import Callable

import psutil

from grainmesh_bench.faults import probes
from grainmesh_bench.faults.history import now_ms
from grainmesh_bench.faults.kinds.scene import Scene
from grainmesh_bench.scratch import member_of, pair_of
from grainmesh_router.local.processes import Key

Choice = Callable[[Scene], list[Key]]

_SKEWS_S = (30, 3600, 20 * 3600, 400 * 24 * 3600)
_SKEWED_S = 1.0  # two of a cell's rounds of agreeing on the time


def node(scene: Scene) -> list[Key]:
    return [scene.victim()]


def member(scene: Scene) -> list[Key]:
    return [member_of(scene.victim())]


def leader(scene: Scene) -> list[Key]:
    return pair_of(scene.cluster.leader(scene.cell))


def router(scene: Scene) -> list[Key]:
    return [scene.router()]


def everything(scene: Scene) -> list[Key]:
    return [*scene.cluster.keys(), *scene.cluster.routers]


def kill(choose: Choice, scene: Scene) -> None:
    with scene.down(choose(scene)):
        scene.linger()


def kill_majority(scene: Scene) -> None:
    nodes = scene.random.sample(scene.cluster.nodes(scene.cell), 2)
    keys = [*map(member_of, nodes), *nodes[: scene.random.randint(0, 2)]]
    scene.detail = ", ".join(map(str, keys))
    with scene.down(keys):
        scene.violations += probes.check_outage(scene.cluster, scene.cell)


def pause(choose: Choice, scene: Scene) -> None:
    [process, *_] = scene.cluster.family(*choose(scene))
    process.suspend()
    try:
        scene.confirm("the process to stop", lambda: process.status() == psutil.STATUS_STOPPED)
        scene.linger(3.5)  # some outlast an election, and some gRPC's keepalive too
    finally:
        process.resume()


def skew_clock(direction: int, scene: Scene) -> None:
    """At times the node is also restarted, so that it has never known the right time."""
    cluster, key = scene.cluster, scene.victim()
    offset_s, restarts = direction * scene.random.choice(_SKEWS_S), scene.random.random() < 0.3
    scene.detail += f", by {offset_s:+,} s{', from its start' * restarts}"

    def is_off() -> bool:
        return abs(cluster.status(key).wall_ms - now_ms() - offset_s * 1000) < 5000

    cluster.controls.set_clock(key, offset_s)
    try:
        if restarts:
            cluster.kill([key])
            cluster.start(key)
            cluster.await_whole(scene.cell)
        scene.confirm("the node to tell the wrong time", is_off)
        time.sleep(_SKEWED_S)
    finally:
        cluster.controls.set_clock(key, 0)
