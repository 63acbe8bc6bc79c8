"""The process that builds one shard from the points that the worker sends it."""

import fcntl
import os
import select
import sys
from collections import Counter
from pathlib import Path

from grainmesh_node.vectors import edge_pipe
from grainmesh_node.vectors.edge_shard import GRAPH_MIN_POINTS, Shard


def _die_when_pipe_closes() -> None:
    """No Python runs during the build, so the kernel has to end it, which SIGIO does on Linux."""
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([sys.stdin], [], [], 0)[0]:
        raise ConnectionError("the worker has exited")


def _build(path: Path, dimensions: int, pipe: edge_pipe.Pipe) -> None:
    shard = Shard.create(path, dimensions)
    tenants: Counter[str] = Counter()
    try:
        while rows := pipe.receive():
            shard.upsert(rows)
            tenants.update(tenant for _, tenant, _ in rows)
        _die_when_pipe_closes()
        shard.build([tenant for tenant, points in tenants.items() if points > GRAPH_MIN_POINTS])
        record = shard.flush()
        shard.close()
        pipe.send(tuple(record))
    except ConnectionError:
        os._exit(0)


if __name__ == "__main__":
    os.nice(10)
    _build(Path(sys.argv[1]), int(sys.argv[2]), edge_pipe.to_parent())
