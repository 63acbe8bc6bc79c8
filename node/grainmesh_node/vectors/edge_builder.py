"""The process that builds one shard from the points that the worker sends it."""

import fcntl
import os
import select
import sys
from collections import Counter, defaultdict
from pathlib import Path

from grainmesh_node.vectors import edge_pipe
from grainmesh_node.vectors.edge_shard import GRAPH_MIN_POINTS, Row, Shard

# A graph is used only if it finds this share of the true neighbours of some of its own points.
# Vectors without structure, such as random ones, defeat HNSW; their tenant is scanned instead.
_MIN_RECALL = 0.96
_PROBES = 64


def _die_when_pipe_closes() -> None:
    """No Python runs during the build, so the kernel has to end it, which SIGIO does on Linux."""
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([sys.stdin], [], [], 0)[0]:
        raise ConnectionError("the worker has exited")


def _build(path: Path, dimensions: int, pipe: edge_pipe.Pipe) -> None:
    shard = Shard.create(path, dimensions)
    tenants: Counter[str] = Counter()
    samples: defaultdict[str, list[Row]] = defaultdict(list)
    try:
        while rows := pipe.receive():
            shard.upsert(rows)
            for row in rows:
                tenant = row[1]
                tenants[tenant] += 1
                if tenants[tenant] % (GRAPH_MIN_POINTS // _PROBES) == 0:
                    samples[tenant].append(row)
        _die_when_pipe_closes()
        shard.build()
        shard.graphs = [
            tenant
            for tenant, probes in samples.items()
            if tenants[tenant] > GRAPH_MIN_POINTS
            and shard.recall(probes[:: len(probes) // _PROBES]) >= _MIN_RECALL
        ]
        record = shard.flush()
        shard.close()
        pipe.send(tuple(record))
    except ConnectionError:
        os._exit(0)


if __name__ == "__main__":
    os.nice(10)
    _build(Path(sys.argv[1]), int(sys.argv[2]), edge_pipe.to_parent())
