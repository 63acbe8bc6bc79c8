"""A cluster that has tokens. The etcd members are processes, and the rest runs here."""

import itertools
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import grainmesh
from grainmesh_api.callers import metadata_of
from grainmesh_api.channel import Channel
from grainmesh_api.dialing import Trust
from grainmesh_api.slots import slot_of
from grainmesh_node.cell.serving import serve_replica
from grainmesh_node.rpc.cells import Cells
from grainmesh_router.admin import balancing
from grainmesh_router.admin.status import cluster_status
from grainmesh_router.local import layout as layouts
from grainmesh_router.local.processes import Key, Processes
from grainmesh_router.serving import serve_router
from tests.support.hosted_cluster import succeeds
from tests.support.nodes import wait_until

ANN, BOB = "did:key:ann", "did:key:bob"

_numbers = itertools.count()


class Door:
    """One address of a store, with its administrator's client. Its clients end with the block."""

    def __init__(self, address, admin_token, serves=lambda _: True, **trust):
        self.address, self._serves, self._trust = address, serves, trust
        self._stack = ExitStack()
        self.admin_token, self.admin = admin_token, self.connect(admin_token)

    def namespace(self, stem="ns"):
        """A new one that this address serves."""
        return next(filter(self._serves, (f"{stem}{number}" for number in _numbers)))

    def connect(self, secret, **options):
        db = grainmesh.connect(self.address, secret, **self._trust | options)
        return self._stack.enter_context(db)

    def channel(self, secret):
        channel = Channel(self.address, metadata_of(secret), Trust.of(**self._trust))
        return self._stack.enter_context(closing(channel))

    def token(self, verbs, *namespaces, principal=ANN, **terms):
        return self.admin.tokens.create(principal, verbs.split(), namespaces=namespaces, **terms)

    def agent(self, verbs, *namespaces, **terms):
        return self.connect(self.token(verbs, *namespaces, **terms).secret)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()


class GuardedCluster:
    """Two cells of one replica."""

    def __init__(self, folder, secrets, stack):
        self._folder, self.secrets, self._stack = folder, secrets, stack
        self._layout = layouts.new_layout(2, 1)
        self._layout.cluster_tls = str(secrets.cluster_tls)
        self._serving, self.replicas = {}, {}
        self.nodes = self._layout.nodes()
        processes = Processes(folder)
        stack.callback(lambda: processes.stop(list(processes.children)))
        stack.callback(lambda: [self.stop(cell) for cell in list(self.replicas)])
        for cell in range(2):
            processes.start_member(Key("etcd", cell, 0), self.config(cell))
            self.start(cell, admin_token=secrets.token)
        trust = Trust.of(cluster_tls=secrets.cluster_tls)
        self.cells = stack.enter_context(closing(Cells(self.nodes, trust=trust)))
        self.await_whole()
        balancing.rebalance(self.cells)
        self.await_whole()
        self.address = stack.enter_context(self.router(admin_token=secrets.token))

    def config(self, cell, **changes):
        return replace(self._layout.config(self._folder, cell, 0), embedder="none", **changes)

    def start(self, cell, **changes):
        self._serving[cell] = stack = ExitStack()
        self.replicas[cell] = stack.enter_context(serve_replica(self.config(cell, **changes)))

    def stop(self, cell):
        del self.replicas[cell]
        self._serving.pop(cell).close()

    def router(self, **options):
        options = {"tls": self.secrets.tls, "cluster_tls": self.secrets.cluster_tls} | options
        return serve_router(self.nodes, "127.0.0.1", 0, **options)

    def await_whole(self):
        def is_whole():
            status = cluster_status(self.cells, sizes=False)
            return [cell.healthy for cell in status.cells] == [True, True] and not status.moves

        wait_until(lambda: succeeds(is_whole))
        self.cells.refresh()

    def door(self, cell=None, address=None):
        """That of a router, or of a cell's node."""
        token = self.secrets.token
        if cell is None:
            return Door(address or self.address, token, ca=self.secrets.ca)
        return Door(
            str(self.config(cell).address),
            token,
            lambda name: self.cells.catalog.owners[slot_of(name)] == cell,
            cluster_tls=self.secrets.cluster_tls,
        )


@contextmanager
def guarded_cluster(folder, secrets):
    with ExitStack() as stack:
        yield GuardedCluster(folder, secrets, stack)
