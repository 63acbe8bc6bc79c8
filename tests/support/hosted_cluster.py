"""Two cells of three replicas that start in a second or two, so that each test can have its own.

The etcd members are real processes, shared by all tests and emptied between them. The nodes and the
router run in the test's process, behind real ports.
"""

import atexit
import functools
import itertools
import shutil
import signal
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import grainmesh
from grainmesh import Unavailable
from grainmesh_api.slots import slot_of
from grainmesh_consensus.etcd import member
from grainmesh_consensus.etcd.client import Etcd
from grainmesh_node.cell.attestation import Attestation
from grainmesh_node.cell.serving import serve_replica
from grainmesh_node.rpc.cells import Cells
from grainmesh_router.admin import balancing
from grainmesh_router.admin.status import cluster_status
from grainmesh_router.local import layout as layouts
from grainmesh_router.local.processes import Key, Processes
from grainmesh_router.serving import serve_router
from tests.support.nodes import wait_until

KEYS = [(cell, replica) for cell in range(2) for replica in range(3)]


@functools.cache
def _members():
    folder, layout = Path(tempfile.mkdtemp(prefix="grainmesh-etcd-")), layouts.new_layout(2, 3)
    processes = Processes(folder)
    atexit.register(shutil.rmtree, folder)
    atexit.register(lambda: processes.stop(list(processes.children)))
    return folder, layout, processes


def _signal_members(number):
    for child in _members()[2].children.values() if _members.cache_info().currsize else ():
        child.send_signal(number)


def rest_members():
    """Their heartbeats would take a tenth of a core from the tests that do not need them."""
    _signal_members(signal.SIGSTOP)


def start_members():
    """Wakes them, and starts those that are not running."""
    folder, layout, processes = _members()
    _signal_members(signal.SIGCONT)
    for key in KEYS:
        if not processes.is_running(Key("etcd", *key)):
            processes.start_member(Key("etcd", *key), layout.config(folder, *key))


def kill_members(*keys):
    _members()[2].stop(Key("etcd", *key) for key in keys)


def succeeds(attempt):
    with suppress(Unavailable):
        return attempt() is not False
    return False


def etcd_of(cell, replica=0):
    folder, layout, _ = _members()
    return Etcd(str(member.client_address(layout.config(folder, cell, replica).address)))


def empty_log(cell):
    start_members()
    for replica in range(3):
        with closing(etcd_of(cell, replica)) as etcd:
            wait_until(lambda: succeeds(lambda: etcd.delete(b"\0", b"\0")))


class Hosted:
    """A replica's key is its cell and its number."""

    def __init__(self, folder, stack, options):
        self._folder, self._stack, self._options = folder, stack, options
        self._layout = _members()[1]
        self._serving = {}
        self.replicas = {}
        self.nodes = self._layout.nodes()
        self.cells = stack.enter_context(closing(Cells(self.nodes)))
        self.address = None

    def config(self, key, **changes):
        return replace(self._layout.config(self._folder, *key), **self._options | changes)

    def start(self, key, **changes):
        # A purge looks for the member's files in its node's folder.
        link = self.config(key, **changes).data / member.FOLDER
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(layouts.replica_folder(_members()[0], *key) / member.FOLDER)
        self._serving[key] = stack = ExitStack()
        self.replicas[key] = stack.enter_context(serve_replica(self.config(key, **changes)))
        return self.replicas[key]

    def stop(self, *keys):
        for key in keys:
            del self.replicas[key]
            self._serving.pop(key).close()

    def node(self, key):
        wait_until(lambda: self.replicas[key].running)
        return self.replicas[key].running.node

    def router(self, **options):
        return self._stack.enter_context(serve_router(self.nodes, "127.0.0.1", 0, **options))

    def connect(self, to=None, **options):
        """A client of the router, of a replica given by its key, or of some addresses."""
        address = str(self.config(to).address) if isinstance(to, tuple) else to or self.address
        return self._stack.enter_context(grainmesh.connect(address, **options))

    def namespace_in(self, cell, stem="ns"):
        names = (f"{stem}{number}" for number in itertools.count())
        return next(name for name in names if self.cells.catalog.owners[slot_of(name)] == cell)

    def await_whole(self):
        def is_whole():
            assert [r.fatal for r in self.replicas.values() if r.ended.is_set()] == []
            status = cluster_status(self.cells, sizes=False)
            sizes = [len(cell.replicas) for cell in status.cells if cell.healthy]
            return sizes == [3, 3] and not status.moves

        wait_until(lambda: succeeds(is_whole))


@contextmanager
def hosted_cluster(folder, embedder="none", attests=False, **options):
    """Unless it `attests`, it logs no outcomes of its own between a test's entries."""
    for cell in range(2):
        empty_log(cell)
    with ExitStack() as stack:
        if not attests:
            stack.enter_context(patch.object(Attestation, "_record"))
        hosted = Hosted(folder, stack, {"embedder": embedder, **options})
        stack.callback(lambda: hosted.stop(*hosted.replicas))
        for key in KEYS:
            hosted.start(key)
        hosted.await_whole()
        balancing.rebalance(hosted.cells)
        hosted.await_whole()
        hosted.address = hosted.router()
        yield hosted
