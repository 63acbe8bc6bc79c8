"""The tokens of a cluster: cell 0 decides them, and every other cell logs a copy."""

import threading
import time
from contextlib import suppress

from grainmesh_api import deadlines
from grainmesh_api.errors import Error, Overloaded, Unavailable
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_node.access import registry
from grainmesh_node.access.keyring import Keyring
from grainmesh_node.routine import Routine
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.state.commands import put_catalog

_SPREAD_S = 5.0
_TURN_S = 10.0
_REPLICA_PATIENCE_S = 1.0


class SharedCatalog:
    """The catalog as any process of the cluster reads and changes it."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._changing = threading.Lock()
        self._keyring = Keyring(pb.Catalog())

    def read(self) -> pb.Catalog:
        return self._cells.update(lambda _: None)

    def update(self, change: registry.Change) -> pb.Catalog:
        """One at a time, since all but one of those that race must start again."""
        if not self._changing.acquire(timeout=deadlines.remaining_s(_TURN_S)):
            raise Overloaded("too many changes to tokens and quotas are waiting")
        try:
            return self._cells.update(change)
        finally:
            self._changing.release()

    def spread(self, catalog: pb.Catalog) -> None:
        missing = []
        for number in sorted(catalog.cells):
            try:
                with deadlines.within(_SPREAD_S):
                    self._bring_up(number, catalog)
            except Unavailable:
                missing.append(str(number))
        if missing:
            cause = (
                f"the change is recorded, but cell {', '.join(missing)} has not confirmed it and "
                "may not know of it yet; ask again to be sure"
            )
            raise Unavailable(cause, reason="ERR_NOT_EVERYWHERE")

    def _bring_up(self, number: int, catalog: pb.Catalog) -> None:
        """A replica that lags would still answer local reads, so those that are up get a moment."""
        client = self._cells.client(number)
        if number:
            client.propose(put_catalog(catalog), _SPREAD_S)
        for link in client.links:
            with suppress(Error), deadlines.within(_REPLICA_PATIENCE_S):
                while left_s := deadlines.remaining_s():
                    status = link.channel.get_status(left_s)
                    if not 0 < status.catalog_version < catalog.version:
                        break
                    time.sleep(0.005)

    def keyring(self) -> Keyring:
        if not self._cells.catalog.version:
            self._cells.find()
        if (catalog := self._cells.catalog).version != self._keyring.version:
            self._keyring = Keyring(catalog)
        return self._keyring

    def catch_up(self) -> None:
        self._cells.refresh()


def first_token_routine(catalog: SharedCatalog, secret: str) -> Routine:
    """Brings the secret of an admin token file into the catalog, as soon as cell 0 answers."""

    def step() -> None:
        registry.admit_first(catalog, secret)
        routine.stop()

    routine = Routine("first-token", 0.5, step)
    return routine
