"""Two cells of three replicas that start in a second or two, so that each test can have its own.

The etcd members are real processes, shared by all tests and emptied between them. The nodes and the
router run in the test's process, behind real ports.
"""

import atexit
import functools
import shutil
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from grainmesh import Unavailable
from grainmesh_consensus.etcd import member
from grainmesh_consensus.etcd.client import Etcd
from grainmesh_node.cell.serving import serve_replica
from grainmesh_node.rpc.cells import Cells
from grainmesh_router.admin import balancing
from grainmesh_router.admin.status import cluster_status
from grainmesh_router.local import layout as layouts
from grainmesh_router.local.processes import Key, Processes
from grainmesh_router.serving import serve_router
from tests.support.nodes import wait_until


class Hosted(NamedTuple):
    address: str
    nodes: list
    cells: Cells
    replicas: dict  # by (cell, replica)


@functools.cache
def _members():
    folder, layout = Path(tempfile.mkdtemp(prefix="grainmesh-etcd-")), layouts.new_layout(2, 3)
    processes = Processes(folder)
    atexit.register(shutil.rmtree, folder)
    atexit.register(lambda: processes.stop(list(processes.children)))
    for cell in range(2):
        for replica in range(3):
            processes.start_member(Key("etcd", cell, replica), layout.config(folder, cell, replica))
    return layout


def succeeds(attempt):
    with suppress(Unavailable):
        return attempt() is not False
    return False


@contextmanager
def hosted_cluster(folder, embedder="none", **options):
    layout = _members()
    for cell in layout.cells:
        address = member.client_address(layout.config(folder, cell, 0).address)
        with closing(Etcd(str(address))) as etcd:
            wait_until(lambda: succeeds(lambda: etcd.delete(b"\0", b"\0")))
    with ExitStack() as stack:
        replicas = {}
        for key in ((cell, replica) for cell in range(2) for replica in range(3)):
            config = replace(layout.config(folder, *key), embedder=embedder, **options)
            replicas[key] = stack.enter_context(serve_replica(config))
        cells = stack.enter_context(closing(Cells(layout.nodes())))

        def is_whole():
            assert not any(replica.ended.is_set() for replica in replicas.values())
            status = cluster_status(cells, sizes=False)
            return [len(c.replicas) for c in status.cells if c.healthy] == [
                3,
                3,
            ] and not status.moves

        wait_until(lambda: succeeds(is_whole))
        balancing.rebalance(cells)
        wait_until(lambda: succeeds(is_whole))
        address = stack.enter_context(serve_router(layout.nodes(), "127.0.0.1", 0))
        yield Hosted(address, layout.nodes(), cells, replicas)
