"""`grainmesh cluster up` in real processes, as users run it."""

import json
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.nodes import wait_until
from tests.support.processes import finish, run_here, start


class Running(NamedTuple):
    folder: Path
    address: str

    def command(self, *words):
        return run_here("cluster", *words, "--data", self.folder)

    def cells(self):
        return self.command("status", "--json").json()["cells"]

    def processes(self):
        return json.loads((self.folder / "processes.json").read_text())

    def kill(self, cell, replica, roles=("node", "etcd")):
        for entry in self.processes():
            if (entry["cell"], entry["replica"]) == (cell, replica) and entry["role"] in roles:
                psutil.Process(entry["pid"]).kill()
                wait_until(lambda pid=entry["pid"]: has_ended(pid))


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def running_cluster(folder, *options):
    process = start("cluster", "up", "--data", folder, "--port", 0, *options)
    try:
        line = process.stdout.readline()
        assert line.startswith("listening on "), finish(process).err
        yield Running(folder, line.split()[-1])
    finally:
        if process.returncode is None:
            process.terminate()
            finish(process).ok()
