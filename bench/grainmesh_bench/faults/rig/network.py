"""Runs the proxies' process, and tells it which links to cut."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from grainmesh_api.errors import Error
from grainmesh_bench.faults.rig import proxy
from grainmesh_bench.faults.rig.proxy import Cut


class Network:
    def __init__(self, routes: dict[int, int]) -> None:
        """`routes` leads from each port that is dialled to the one where a process listens."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", proxy.__name__, msgspec.json.encode(routes)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self._cuts: list[Cut] = []
        self._lock = threading.Lock()
        self._send()

    def _send(self) -> None:
        assert self._process.stdin and self._process.stdout
        with self._lock:
            self._process.stdin.write(msgspec.json.encode(self._cuts) + b"\n")
            if not self._process.stdout.readline():
                raise Error("the proxies have stopped")

    @contextmanager
    def cutting(self, cut: Cut) -> Iterator[None]:
        self._cuts.append(cut)
        self._send()
        try:
            yield
        finally:
            self._cuts.remove(cut)
            self._send()

    def close(self) -> None:
        with self._process:
            self._process.kill()
