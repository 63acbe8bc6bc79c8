"""`grainmesh` commands in processes of their own, and what memory and CPU time those take."""

import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import psutil

from grainmesh import Error
from grainmesh_bench.scale.figures import MB
from grainmesh_router.local.processes import GRAINMESH, child_environment

_SAMPLE_EVERY_S = 0.02
_SAMPLES_A_CENSUS = 50  # finding children reads every process of the machine


def family(pid: int) -> list[psutil.Process]:
    """A process with the workers that it started, or nothing if it has ended."""
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def resident_mb(processes: list[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / MB


def cpu_s(processes: list[psutil.Process]) -> float:
    return sum(times.user + times.system for times in (p.cpu_times() for p in processes))


def kill(pid: int) -> None:
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Peak:
    """The most resident memory seen in a process and its workers during the block.

    It samples, since the system's own peak for a child starts from its parent's size.
    """

    def __init__(self, pid: int) -> None:
        self.mb = 0.0
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._sample, args=(pid,))

    def _sample(self, pid: int) -> None:
        while True:
            processes = family(pid)
            for _ in range(_SAMPLES_A_CENSUS):
                self.mb = max(self.mb, resident_mb(processes))
                if self._stopped.wait(_SAMPLE_EVERY_S):
                    return

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()


class Command:
    """A running `grainmesh` command, which the end of the block kills if need be."""

    def __init__(self, *arguments: object, environment: dict[str, str] | None = None) -> None:
        self._name = f"grainmesh {arguments[0]}"
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*GRAINMESH, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=environment or child_environment(),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._errors, self.process:
            if self.process.poll() is None:
                kill(self.process.pid)

    def output(self) -> bytes:
        """Waits for it to succeed."""
        printed, _ = self.process.communicate()
        if self.process.returncode:
            raise self.failure()
        return printed

    def report(self) -> dict[str, Any]:
        return msgspec.json.decode(self.output(), type=dict[str, Any])

    def failure(self) -> Error:
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        return Error(f"{self._name} failed: {lines[-1] if lines else 'it said nothing'}")


class Server(NamedTuple):
    address: str
    pid: int


@contextmanager
def serving(folder: Path) -> Iterator[Server]:
    """`grainmesh serve` on a free loopback port. It closes its store unless the block fails."""
    with Command("serve", "--data", folder, "--port=0", "--embedder=none") as command:
        assert command.process.stdout
        line = command.process.stdout.readline().decode()
        if not line.startswith("listening on "):
            raise command.failure()
        yield Server(line.split()[-1], command.process.pid)
        command.process.terminate()
        command.output()


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="grainmesh-bench-", dir=parent) as folder:
        yield Path(folder)
