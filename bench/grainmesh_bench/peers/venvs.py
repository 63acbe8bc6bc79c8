"""Installs each peer with pip in a virtual environment of its own, once."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import filelock

from grainmesh import Error
from grainmesh_bench.peers.plan import Plan

REQUIREMENTS = {
    "areev": ["areev==1.13.2", "msgspec"],  # Areev speaks JSON, so it gets a fast codec
    "engrava": ["engrava==0.7.2"],
    "mem0": ["mem0ai==2.2.1"],
}


def environment() -> dict[str, str]:
    """Without our own import paths, which would hide a peer's versions of shared libraries."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def _default_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "grainmesh", "peers")


def python_with(peer: str, plan: Plan) -> Path:
    wanted = REQUIREMENTS[peer]
    digest = hashlib.sha256(repr((wanted, sys.version)).encode()).hexdigest()[:8]
    folder = (plan.venvs or _default_home()) / f"{peer}-{digest}"
    python, installed = folder / "bin" / "python", folder / "installed"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not installed.exists():
            plan.say(f"installing {' '.join(wanted)} in {folder}")
            for command in (
                [sys.executable, "-m", "venv", "--clear", str(folder)],
                [str(python), "-m", "pip", "install", "--disable-pip-version-check", *wanted],
            ):
                done = subprocess.run(command, env=environment(), capture_output=True, text=True)
                if done.returncode:
                    raise Error(f"cannot install {peer}: {done.stderr.strip()[-500:]}")
            installed.touch()
    return python
