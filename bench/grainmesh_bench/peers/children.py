"""Child processes that end with the block that started them."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from grainmesh import Error
from grainmesh_router.local.processes import child_environment

_STOP_S = 10.0


@contextmanager
def running(command: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options) as child:
        try:
            yield child
        finally:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_STOP_S)
            child.kill()


@contextmanager
def serving(command: Sequence[object]) -> Iterator[str]:
    """The address with which a server ends its first line."""
    with running(command, stdout=subprocess.PIPE, env=child_environment()) as child:
        assert child.stdout is not None
        words = child.stdout.readline().decode().split()
        if not words:
            raise Error(f"{' '.join(map(str, command))} stopped before it listened")
        yield words[-1]
