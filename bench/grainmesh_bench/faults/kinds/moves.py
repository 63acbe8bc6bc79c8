"""Moves slots under the load, and kills a node at a chosen step of the move."""

from collections.abc import Mapping

from grainmesh_api.slots import slot_of
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_bench.faults.kinds.scene import Scene
from grainmesh_bench.faults.load.clients import FLEETS, NAMESPACES
from grainmesh_bench.faults.rig.cluster import CELLS, RiggedCluster
from grainmesh_bench.scratch import HEALING_S, wait_for
from grainmesh_router.admin import balancing

STEPS = ("leave", "arrive", "copy", "fence", "activate", "flip", "sweep")

_OF_THE_TARGET_ALONE = ("arrive", "activate")
_DRAIN_S = 4 * HEALING_S


def _await_moves(cluster: RiggedCluster, timeout_s: float = HEALING_S) -> None:
    def are_done() -> bool:
        cluster.cells.refresh()
        return not cluster.cells.catalog.moves

    wait_for("the slots to move", are_done, timeout_s)


def interrupt(step: str, scene: Scene) -> None:
    """Moves a busy slot out of the fuller cell. The target's driving node dies, or the source's
    node that serves the step: just before the step, or after it and before anyone is told.
    """
    cluster, rng = scene.cluster, scene.random
    held = {cell: [name for name in NAMESPACES if cluster.owner(name) == cell] for cell in CELLS}
    target, source = sorted(rng.sample(CELLS, 2), key=lambda cell: len(held[cell]))
    namespace, epoch = rng.choice(held[source]), cluster.cells.catalog.last_epoch + 1
    side = target if step in _OF_THE_TARGET_ALONE else rng.choice((target, source))
    scene.detail = f"{namespace} from cell {source} to cell {target}"

    # Ballots and leases go along if the source has any, so that their timers move too.
    fleets = [name for name in FLEETS if cluster.owner(name) == source]
    slots = sorted({slot_of(name) for name in (namespace, *fleets[:1])})

    def plan(catalog: pb.Catalog) -> None:
        if catalog.last_epoch < epoch:
            catalog.last_epoch = epoch
            catalog.moves.add(epoch=epoch, source=source, target=target, slots=slots)

    trap = cluster.controls.set_trap(side, step, done=rng.random() < 0.5)
    cluster.cells.update(plan)
    try:
        scene.revive_trapped(trap, side)
    finally:
        _await_moves(cluster)


def drain(scene: Scene) -> None:
    """Empties a cell and fills it again, as `cluster drain` and `cluster rebalance` do."""

    def rebalance(draining: Mapping[int, bool]) -> None:
        balancing.rebalance(scene.cluster.cells, draining)
        _await_moves(scene.cluster, _DRAIN_S)

    rebalance({scene.cell: True})
    rebalance({scene.cell: False})
