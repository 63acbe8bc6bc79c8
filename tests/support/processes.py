"""The command line as users run it: in real processes, or in this one where speed matters more."""

import io
import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from grainmesh.cli import main
from grainmesh_router.local.processes import child_environment

COMMAND = [sys.executable, "-m", "grainmesh"]
_PATIENCE_S = 120


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def ok(self):
        assert self.code == 0, self.err
        return self.out

    def json(self):
        return json.loads(self.ok())

    def refusal(self):
        """The one line that a failed command prints."""
        assert self.code != 0
        assert self.out == ""
        [line] = self.err.splitlines()
        assert line.startswith("error: ")
        return line


def _environment(extra):
    of_terminals = ("FORCE_COLOR", "TTY_COMPATIBLE", "COLUMNS")
    kept = {name: value for name, value in child_environment().items() if name not in of_terminals}
    return kept | (extra or {})


def start(*args, env=None, **options):
    """A `grainmesh` process with piped output, which the caller must see to its end."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen([*COMMAND, *map(str, args)], env=_environment(env), **pipes | options)


def finish(process, stdin=None):
    try:
        out, err = process.communicate(stdin, timeout=_PATIENCE_S)
    finally:
        process.kill()
    return Result(process.returncode, out, err)


def run(*args, stdin="", env=None):
    return finish(start(*args, env=env, stdin=subprocess.PIPE), stdin)


def run_here(*args, stdin="", env=None):
    """As `run`, without the start-up of an interpreter."""
    given, out, err = (
        io.TextIOWrapper(io.BytesIO(data), "utf-8", write_through=True)
        for data in (stdin.encode(), b"", b"")
    )
    on_term = signal.getsignal(signal.SIGTERM)
    try:
        with (
            mock.patch.dict(os.environ, _environment(env), clear=True),
            mock.patch.multiple(sys, argv=["grainmesh", *map(str, args)], stdin=given),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            main()
    except SystemExit as stop:
        return Result(stop.code or 0, *(s.buffer.getvalue().decode() for s in (out, err)))
    finally:
        signal.signal(signal.SIGTERM, on_term)


class Served(NamedTuple):
    address: str
    process: subprocess.Popen


@contextmanager
def serving(folder, *options):
    """`grainmesh serve` on a free loopback port, from when it is ready to the end of the block."""
    process = start("serve", "--data", folder, "--port", 0, *options)
    try:
        line = process.stdout.readline()
        assert line.startswith("listening on "), finish(process).err
        yield Served(line.split()[-1], process)
    finally:
        if process.returncode is None:
            process.terminate()
            finish(process)
