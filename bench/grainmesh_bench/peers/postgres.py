"""A scratch PostgreSQL server. Its defaults sync every commit."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from grainmesh import Error
from grainmesh_bench.peers.children import running
from grainmesh_bench.scratch import wait_for
from grainmesh_router.local.layout import new_layout

_DEBIAN = Path("/usr/lib/postgresql")
_USER = "bench"


def programs() -> Path | None:
    """The folder of the server's programs, which Debian keeps off PATH."""
    found = shutil.which("initdb") or max(_DEBIAN.glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


def _unprivileged(folder: Path) -> dict[str, Any]:
    """PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {"cwd": folder}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"cwd": folder, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextmanager
def server(bin: Path, folder: Path) -> Iterator[str]:
    """The URL of its database."""
    options, password = _unprivileged(folder), secrets.token_hex()
    (folder / "password").write_text(password)
    (folder / "password").chmod(0o644)
    initdb = [str(bin / "initdb"), "--no-sync", "--no-locale", "--encoding=UTF8", "--pgdata=data"]
    login = [f"--username={_USER}", "--pwfile=password", "--auth=scram-sha-256"]
    made = subprocess.run([*initdb, *login], capture_output=True, text=True, **options)
    if made.returncode:
        raise Error(f"initdb failed in {folder}: {made.stderr.strip()}")
    port = new_layout(0, 0).free_port()
    where = ["-h", "127.0.0.1", "-p", str(port)]
    command = [bin / "postgres", "-D", "data", "-k", "", *where]
    with running(command, stderr=subprocess.DEVNULL, **options) as child:
        ask = [str(bin / "pg_isready"), "--quiet", *where]
        wait_for("PostgreSQL to start", lambda: subprocess.run(ask).returncode == 0)
        try:
            yield f"postgres://{_USER}:{password}@127.0.0.1:{port}/postgres"
        finally:
            child.send_signal(signal.SIGQUIT)  # its data is not wanted, so no checkpoint
            child.wait()
