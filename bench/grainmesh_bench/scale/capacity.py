"""A model of what a cluster could do with a core for each process, from measured CPU times.

A node and a router are each bound to about one core by the GIL. The model takes load to be even
among cells and replicas, and leaves out disks, the network and the use of CPU at rest.
"""

from collections.abc import Iterator

from grainmesh_bench.scale.figures import Figure
from grainmesh_bench.scratch import REPLICAS

CELLS = 10

Costs = dict[str, float]
"""Seconds of CPU for one unit of work, by role, over all of the role's processes."""


def model(work: str, costs: Costs) -> Iterator[Figure]:
    busiest_s = max(costs["node"], costs["etcd"]) / REPLICAS
    if busiest_s:  # a very short run can be lost in the clock's ticks
        name, rate = f"model, not measured: {work}", CELLS / busiest_s
        yield Figure(f"{name}, 1 cell", rate / CELLS, "a second")
        yield Figure(f"{name}, {CELLS} cells", rate, "a second")
        yield Figure(f"{name}, {CELLS} cells need", rate * costs["router"], "routers")
