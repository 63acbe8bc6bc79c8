"""Disks that a test can fill: one that only reports so, and a small real one."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from unittest.mock import patch

import pytest

from grainmesh_api.limits import MIB
from grainmesh_node.storage import room

SIZE_BYTES = 1024 * MIB
NEARLY_FULL, FULL = 80 * MIB, 0  # bytes free


class Reported:
    def __init__(self, path):
        self.path, self._free = path, {}

    def leave(self, free_bytes, under=None):
        self._free[under or self.path] = free_bytes

    def clear(self):
        self._free = {}

    def usage(self, path):
        short = (free for under, free in self._free.copy().items() if path.is_relative_to(under))
        free = min(short, default=SIZE_BYTES)
        return SIZE_BYTES, SIZE_BYTES - free, free


class Real:
    def __init__(self, path):
        self.path, self._filler = path, path / "filler"

    def leave(self, free_bytes):
        with self._filler.open("ab") as file:
            while (excess := shutil.disk_usage(self.path).free - free_bytes) > 0:
                with suppress(OSError):  # the store wrote something meanwhile
                    os.posix_fallocate(file.fileno(), file.seek(0, os.SEEK_END), excess)

    def clear(self):
        self._filler.unlink()


@contextmanager
def reported_disk(path):
    disk = Reported(path)
    with patch.multiple(room, disk_usage=disk.usage, _FRESH_FOR_S=0):
        yield disk


@contextmanager
def real_disk(path, size_bytes=400 * MIB):
    command = ["mount", "-t", "tmpfs", "-o", f"size={size_bytes}", "tmpfs", path]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("mounting a filesystem needs root")
    try:
        with patch.object(room, "_FRESH_FOR_S", 0):
            yield Real(path)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)
