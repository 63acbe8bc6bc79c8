"""Which cell a router sends a slot's calls to, and whether that cell is worth calling."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from grainmesh_api import channel
from grainmesh_api.dialing import Trust
from grainmesh_api.errors import Error, Overloaded
from grainmesh_api.status import may_be_tls
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_node.access.cluster import SharedCatalog
from grainmesh_node.cell.peers import SERVING, UP
from grainmesh_node.routine import Routine
from grainmesh_node.rpc.cell_client import Link
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.rpc.server import DEFAULT_MAX_CALLS
from grainmesh_router.admin.status import PATIENCE_S, ClusterStatus, cluster_status
from grainmesh_router.backup import sources

_PROBE_EVERY_S = 0.5
_PROBE_TIMEOUT_S = 2.0
# Longer than an election. Past this, calls fail at once, and so hold up none for other cells.
_GIVE_UP_AFTER_S = 3.0


class Cluster:
    """Probes every node, which also brings news of the catalog from whichever cell has it."""

    def __init__(
        self,
        seeds: Sequence[str],
        max_calls: int = DEFAULT_MAX_CALLS,
        metadata: channel.Metadata = None,
        trust: Trust | None = None,
    ) -> None:
        self._cells = Cells(seeds, metadata=metadata, trust=trust)
        self.shared = SharedCatalog(self._cells)
        self._max_calls = max_calls
        self._calls: dict[int, set[object]] = {}
        self._down: dict[int, tuple[float, str]] = {}  # since when, and why
        self._probers = ThreadPoolExecutor(16, "grainmesh-probe")
        self._probing = Routine("probes", _PROBE_EVERY_S, self._probe_all)
        self._probing.start()

    @property
    def ready(self) -> bool:
        return bool(self._cells.catalog.version)

    def catalog(self) -> pb.Catalog:
        if not self.ready:
            self._cells.find()
        return self._cells.catalog

    def owner(self, slot: int, attempt: int) -> int:
        """The cell to try, after `attempt` cells have said that the slot is not theirs."""
        catalog = self.catalog()
        if attempt:
            self._probing.wake()
            # Between its activation and the catalog's flip, a slot is already at its target.
            targets = [move.target for move in catalog.moves[:1] if slot in move.slots]
            choices = [catalog.owners[slot], *targets]
            return choices[attempt % len(choices)]
        return catalog.owners[slot]

    def cells(self) -> list[int]:
        return sorted(self.catalog().cells)

    def invoke(self, cell: int, method: str, request: bytes, needs_quorum: bool = True) -> bytes:
        client = self._cells.client(cell)
        down = self._down.get(cell)
        if down and needs_quorum and time.monotonic() - down[0] > _GIVE_UP_AFTER_S:
            raise client.unavailable(down[1])
        if method in channel.WAITING:  # it only waits, and the server bounds the number of watchers
            return client.invoke(method, request)
        calls = self._calls.setdefault(cell, set())
        # A cell that hangs must leave room for calls to the others.
        if len(calls) >= self._max_calls * (1 if len(self._cells.catalog.cells) == 1 else 0.75):
            raise Overloaded(f"cell {cell} has too many calls waiting")
        calls.add(ticket := object())
        try:
            return client.invoke(method, request)
        finally:
            calls.remove(ticket)

    def read_backup(self, request: bytes) -> Iterator[bytes]:
        return sources.forward(self._cells, request)

    def catch_up_on_tokens(self) -> None:
        """For a call that the router answers itself, so that no node checks its token again."""
        if self.shared.keyring().guards:
            self.shared.catch_up()

    def status(self, sizes: bool) -> ClusterStatus:
        self.catch_up_on_tokens()
        # Without sizes a replica answers at once, so one that hangs shows as down in seconds.
        return cluster_status(self._cells, sizes, PATIENCE_S if sizes else 3.0)

    def standings(self) -> dict[int, tuple[bool, list[Link]]]:
        """Whether each cell is up, and its replicas, as the last probes found them."""
        cells = self._cells
        return {n: (n not in self._down, cells.client(n).links) for n in cells.catalog.cells}

    def _probe_all(self) -> None:
        catalog = self.catalog()
        probes = {
            number: [
                self._probers.submit(self._probe, link) for link in self._cells.client(number).links
            ]
            for number in catalog.cells
        }
        for number, futures in probes.items():
            problems = [future.result() for future in futures]
            if all(problems):
                since = self._down.get(number, (time.monotonic(),))[0]
                self._down[number] = since, "; ".join(problems)
            else:
                self._down.pop(number, None)

    def _probe(self, link: Link) -> str:
        """Why the node cannot serve, or nothing."""
        try:
            status = link.channel.get_status(_PROBE_TIMEOUT_S)
        except Error as error:
            link.healthy, link.status = False, None
            if may_be_tls(error):
                return error.cause
            return f"{link.channel.address} does not answer"
        link.foreign = status.cluster != self._cells.catalog.cluster
        link.healthy = status.state == SERVING and not link.foreign
        link.status = None if link.foreign else status
        link.leads = status.leader == status.name
        if link.foreign:
            return f"{link.channel.address} is a node of another cluster"
        if status.catalog_version > self._cells.catalog.version:
            with suppress(Error):
                request = pb.GetCatalogRequest()
                self._cells.take(link.channel.ask("GetCatalog", request, _PROBE_TIMEOUT_S).catalog)
        return "" if status.state in UP else f"{status.name}: {status.state}"

    def close(self) -> None:
        self._probing.stop()
        self._cells.close()
        self._probing.close()
        self._probers.shutdown()
