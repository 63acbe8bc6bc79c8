"""Starting one of our modules as a child process, and the messages that pass to and from it."""

import marshal
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any


class Pipe:
    """Carries plain values. Both ends run the same interpreter, so `marshal` is enough."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end
        self._reader = end.makefile("rb")

    def send(self, message: Any) -> None:
        body = marshal.dumps(message)
        self._end.sendall(len(body).to_bytes(8, "little") + body)

    def receive(self) -> Any:
        return marshal.loads(self._read(int.from_bytes(self._read(8), "little")))

    def close(self) -> None:
        self._reader.close()
        self._end.close()

    def _read(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise ConnectionError("the process has exited")
        return data


def start(
    module: str, *args: str, timeout_s: float | None, inherit: tuple[int, ...] = ()
) -> tuple[subprocess.Popen[bytes], Pipe]:
    """Runs `module` with a pipe as its standard input, out of reach of the terminal's Ctrl-C."""
    # The child finds what we find, but files in the working directory shadow nothing.
    here = Path.cwd()
    paths = sorted((Path(entry).absolute() for entry in sys.path), key=lambda path: path == here)
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *args],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))},
            pass_fds=inherit,
            start_new_session=True,
        )
    ours.settimeout(timeout_s)
    return process, Pipe(ours)


def to_parent() -> Pipe:
    """The child's end of the pipe that `start` made."""
    return Pipe(socket.socket(fileno=sys.stdin.fileno()))
