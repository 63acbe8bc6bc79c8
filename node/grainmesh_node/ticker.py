"""Logs a tick for each namespace whose timers are due, since apply has no clock of its own."""

import logging
import math
import threading
from collections.abc import Sequence
from itertools import batched

from grainmesh_api.errors import Error
from grainmesh_consensus.log import Log
from grainmesh_node.role import Role
from grainmesh_node.state import commands
from grainmesh_node.state.machine import Machine
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys
from grainmesh_node.storage.database import Database

logger = logging.getLogger(__name__)

_TICKS_AT_ONCE = 32
_PAUSE_S = 0.02
_MAX_SLEEP_S = 0.5  # the clock may be set, and slots may arrive


class Ticker:
    def __init__(self, database: Database, machine: Machine, log: Log, role: Role) -> None:
        self._machine = machine
        self._room = database.room
        self._log = log
        self._role = role
        self._due_ms: dict[str, int] = {}
        self._first_ms: float = 0  # nothing is due before this
        self._lock = threading.Lock()
        self._wake, self._closing = threading.Event(), threading.Event()
        with self._lock:
            machine.observers.append(self._observe)
            with database.latest() as snapshot:
                stored = snapshot.items(keys.DUE)
                self._due_ms = {name.decode(): int.from_bytes(due) for name, due in stored}
        self._thread = threading.Thread(target=self._run, name="grainmesh-ticker", daemon=True)

    def _observe(self, _index: int, transactions: Sequence[Transaction]) -> None:
        for txn in transactions:
            if (due_ms := txn.state.due_ms) != txn.was_due_ms:
                with self._lock:
                    if not due_ms:
                        self._due_ms.pop(txn.name, None)
                        continue
                    self._due_ms[txn.name] = due_ms
                    if due_ms < self._first_ms:
                        self._first_ms = due_ms
                        self._wake.set()

    def start(self) -> None:
        """A store that is opened for one call must not answer it from before a deadline."""
        opened_ms = self._role.now_ms()
        while not self._log.may_repeat and self._tick(opened_ms):
            pass
        self._thread.start()

    def _tick(self, now_ms: int) -> bool:
        """Tells whether anything was due."""
        cell = self._machine.cell
        overdue_ms = max(now_ms, self._machine.clock_ms) - self._role.tick_delay_ms()
        with self._lock:
            if overdue_ms < self._first_ms or self._room.is_spent:
                return False
            self._first_ms = min(self._due_ms.values(), default=math.inf)
            due = [name for name, due_ms in self._due_ms.items() if due_ms <= overdue_ms]
        due = [name for name in due if not (cell and cell.refusal(name))]
        for names in batched(due, _TICKS_AT_ONCE, strict=False):
            if self._closing.is_set():
                break
            self._log.append([commands.pack(commands.Tick(), name, now_ms) for name in names])
        return bool(due)

    def _run(self) -> None:
        while not self._closing.wait(_PAUSE_S):
            self._wake.clear()
            try:
                if self._tick(self._role.now_ms()):
                    continue
                wait_s = (self._first_ms + self._role.tick_delay_ms() - self._role.now_ms()) / 1000
            except Error as error:
                logger.debug("a tick was not logged: %s", error)
                wait_s = 0
            if not self._closing.is_set():
                self._wake.wait(min(wait_s, _MAX_SLEEP_S) if wait_s > 0 else _MAX_SLEEP_S / 5)

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()
