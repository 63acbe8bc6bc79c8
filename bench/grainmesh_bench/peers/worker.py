"""A store that is open in a fresh process of its own, under the driver."""

import multiprocessing
import os
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from grainmesh import Error
from grainmesh_bench.peers import stores, venvs
from grainmesh_bench.peers.children import running
from grainmesh_bench.peers.plan import Plan
from grainmesh_bench.peers.stores.adapter import Place
from grainmesh_bench.peers.targets import OURS

_SILENT_S = 900.0
_SETTLE_S = 60.0
_GLANCE_S = 0.1


class Worker:
    def __init__(self, side: str, connection: Connection, pid: int, log: Path) -> None:
        self.side = side
        self.process = psutil.Process(pid)
        self._connection = connection
        self._log = log

    def begin(self, method: str, inputs: Sequence[tuple[Any, ...]], limit_s: float) -> None:
        self._connection.send((method, inputs, limit_s))

    def reply(self) -> Any:
        try:
            if self._connection.poll(_SILENT_S):
                return self._connection.recv()
        except EOFError, ConnectionError:
            said = self._log.read_text(errors="replace").strip()[-1000:]
            raise Error(f"{self.side} stopped: {said}") from None
        raise Error(f"{self.side} gave no answer in {_SILENT_S:g} s")

    def timed(
        self, method: str, inputs: Sequence[tuple[Any, ...]], limit_s: float
    ) -> tuple[list[float], list[Any]]:
        """The seconds and the answer of each call that was begun within the limit."""
        self.begin(method, inputs, limit_s)
        seconds, answers = self.reply()
        return seconds, answers

    def _cpu_s(self) -> float:
        total = 0.0
        for process in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:2])
        return total

    def settle(self) -> None:
        """Waits out background work, which would otherwise slow another store's turn."""
        give_up_at = time.monotonic() + _SETTLE_S
        while time.monotonic() < give_up_at:
            before = self._cpu_s()
            time.sleep(_GLANCE_S)
            if self._cpu_s() - before < _GLANCE_S / 5:
                return


@contextmanager
def opened(plan: Plan, side: str, place: Place) -> Iterator[Worker]:
    python = sys.executable if side == OURS else venvs.python_with(side, plan)
    environment = os.environ if side == OURS else venvs.environment()
    ours, theirs = multiprocessing.Pipe()
    with plan.folder() as home, (home / "log").open("wb") as log, ours, theirs:
        # A copy, since the folder that this package is installed in has our libraries too.
        shutil.copytree(Path(stores.__file__).parent, home / "stores")
        command = [python, "-m", "stores.driver", side, theirs.fileno()]
        options = {"cwd": home, "env": environment, "stdout": log, "stderr": log}
        with running(command, pass_fds=[theirs.fileno()], **options) as child:
            theirs.close()
            worker = Worker(side, ours, child.pid, home / "log")
            ours.send(tuple(place))
            worker.reply()
            yield worker
            ours.send(None)
            worker.reply()
