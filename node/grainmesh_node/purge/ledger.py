"""Which erasures this folder has purged, and since when the others have been waiting."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.touched import number_at


class Target(NamedTuple):
    """What one purge is to cover."""

    erasure: int  # the log index of the last one
    asked_ms: int  # any later erasure came after this time


class Ledger:
    """It observes after the views do, so they know of every erasure that it does."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self.erased = number_at(database, keys.LAST_ERASURE)
        self.purged = number_at(database, keys.PURGED)
        # If a crash or a restore has lost the time, it reads as 0, and the purge is due at once.
        self.since_ms = number_at(database, keys.UNPURGED_SINCE)

    def observe(self, index: int, transactions: Sequence[Transaction]) -> None:
        if any(txn.erased for txn in transactions):
            with self._lock:
                if self.erased <= self.purged:
                    self.since_ms = self._database.now_ms()
                    self._database.write({keys.UNPURGED_SINCE: self.since_ms.to_bytes(8)})
                self.erased = index

    def record(self, target: Target) -> None:
        with self._lock:
            since_ms = max(self.since_ms, target.asked_ms) if self.erased > target.erasure else 0
            self._database.write(
                {keys.PURGED: target.erasure.to_bytes(8), keys.UNPURGED_SINCE: since_ms.to_bytes(8)}
            )
            self.purged, self.since_ms = target.erasure, since_ms
        self._database.sync()
