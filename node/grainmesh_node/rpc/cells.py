"""The cells of a cluster as a client sees them: the newest catalog, and a way to call each."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from grainmesh_api import channel, deadlines
from grainmesh_api.dialing import Trust
from grainmesh_api.errors import Error, InvalidArgument, Unavailable
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_node.rpc.cell_client import CellClient, Link
from grainmesh_node.state.commands import put_catalog

_CATALOG_TIMEOUT_S = 2.0


class Cells:
    """`seeds` are routers or nodes of any cell. They serve only to find the catalog."""

    def __init__(
        self,
        seeds: Sequence[str],
        cluster: str = "",
        metadata: channel.Metadata = None,
        trust: Trust | None = None,
    ) -> None:
        self.catalog = pb.Catalog(cluster=cluster)
        self._seeds = seeds
        self._metadata = metadata
        self._trust = trust
        self._lock = threading.RLock()
        self._links: dict[str, Link] = {}
        self._clients: dict[int, CellClient] = {}

    def link(self, address: str) -> Link:
        with self._lock:
            if address not in self._links:
                is_seed = address in self._seeds
                trust = self._trust if is_seed else self._trust and self._trust.of_nodes()
                self._links[address] = Link(address, self._metadata, trust)
            return self._links[address]

    def _client_of(self, label: str, addresses: Iterable[str]) -> CellClient:
        return CellClient(label, [self.link(address) for address in addresses])

    def client(self, number: int) -> CellClient:
        if number not in self._clients:
            self.refresh()
        if number not in self._clients:
            raise InvalidArgument(f"the cluster has no cell {number}", field="cell")
        return self._clients[number]

    def take(self, catalog: pb.Catalog) -> None:
        """Keeps the catalog if it is newer than the one known."""
        with self._lock:
            if self.catalog.cluster not in ("", catalog.cluster):
                cause = f"a peer is in cluster {catalog.cluster}, not in {self.catalog.cluster}"
                raise InvalidArgument(cause, reason="ERR_WRONG_CLUSTER")
            if catalog.version > self.catalog.version:
                self._clients = {
                    number: self._client_of(f"cell {number}", cell.replicas.values())
                    for number, cell in catalog.cells.items()
                }
                self.catalog = catalog

    def find(self) -> None:
        """Takes the catalog of whoever answers, which may be a moment old."""
        sources = [self._client_of("the cluster", self._seeds)] if self._seeds else []
        failure = Unavailable("no catalog is known yet", reason="ERR_NOT_READY")
        for source in (*sources, *self._clients.values()):
            try:
                return self._ask_catalog(source, linearizable=False)
            except Unavailable as error:
                failure = error
        raise failure

    def refresh(self) -> None:
        """Takes the current catalog or, while cell 0 is down, whichever can be had."""
        known = bool(self._clients)
        if not known:
            self.find()
        try:
            self._ask_catalog(self._clients[0], linearizable=True)
        except Unavailable:
            if known:
                self.find()

    def _ask_catalog(self, source: CellClient, linearizable: bool) -> None:
        with deadlines.within(_CATALOG_TIMEOUT_S):
            request = pb.GetCatalogRequest(linearizable=linearizable)
            self.take(source.ask("GetCatalog", request, 0).catalog)

    def update(self, change: Callable[[pb.Catalog], None]) -> pb.Catalog:
        """Changes the catalog in cell 0 and tells the other cells.

        `change` may run again on a catalog that already has its change, and must then do nothing.
        """
        while True:
            request = pb.GetCatalogRequest(linearizable=True)
            before: pb.Catalog = self.client(0).ask("GetCatalog", request).catalog
            after = pb.Catalog.FromString(before.SerializeToString())
            change(after)
            if after == before:
                self.take(before)
                return before
            after.version += 1
            if self.client(0).propose(put_catalog(after)):
                self.take(after)
                break
        for number in after.cells.keys() - {0}:
            with suppress(Error), deadlines.within(1.0):  # a cell that misses this asks for it
                self.client(number).propose(put_catalog(after), 0)
        return after

    def close(self) -> None:
        with self._lock:
            for link in self._links.values():
                link.channel.close()
