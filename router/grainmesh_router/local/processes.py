"""Starts and stops the processes of a local cluster, and lists them in `processes.json`."""

import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import psutil

from grainmesh_consensus.etcd import member
from grainmesh_node.cell.config import ReplicaConfig
from grainmesh_router.local.layout import write_json

FILE = "processes.json"
GRAINMESH = (sys.executable, "-P", "-m", "grainmesh")

_STOP_TIMEOUT_S = 20.0


class Key(NamedTuple):
    role: Literal["router", "node", "etcd"]
    cell: int | None = None
    replica: int | None = None

    def __str__(self) -> str:
        if self.role == "router":
            return "router" if self.replica is None else f"router-{self.replica}"
        return f"cell-{self.cell}-r{self.replica}-{self.role}"


def replica_arguments(config: ReplicaConfig) -> list[str]:
    replicas = ",".join(f"{name}={address}" for name, address in config.replicas.items())
    return [
        *(f"--data={config.data}", f"--cluster={config.cluster}", f"--cell={config.cell}"),
        *(f"--name={config.name}", f"--replicas={replicas}"),
        *([f"--listen={config.listen}"] if config.listen else []),
        *([f"--cluster-tls={config.cluster_tls}"] if config.cluster_tls else []),
        *(["--found"] if config.may_found else []),
    ]


def child_environment() -> dict[str, str]:
    """Our settings are our own, and a child gets what it needs of them as flags."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GRAINMESH_") or name.endswith("_API_KEY")
    }


class Processes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.children: dict[Key, subprocess.Popen[bytes]] = {}
        self._addresses: dict[Key, str] = {}
        (folder / "logs").mkdir(exist_ok=True)

    def log_path(self, key: Key) -> Path:
        return self._folder / "logs" / f"{key}.log"

    def start(self, key: Key, address: str, command: Sequence[str]) -> None:
        with self.log_path(key).open("ab") as log:
            # In a session of its own, so that Ctrl-C reaches only us and we stop it in order.
            self.children[key] = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=child_environment(),
                start_new_session=True,
            )
        self._addresses[key] = address
        self._write()

    def start_member(self, key: Key, config: ReplicaConfig) -> None:
        address = str(member.client_address(config.address))
        self.start(key, address, [*GRAINMESH, "member", *replica_arguments(config)])

    def is_running(self, key: Key) -> bool:
        return key in self.children and self.children[key].poll() is None

    def stop(self, keys: Iterable[Key]) -> None:
        """Routers first and members last, so that each can finish what it has taken on."""
        stopping = [key for key in keys if key in self.children]
        for role in ("router", "node", "etcd"):
            children = [self.children.pop(key) for key in stopping if key.role == role]
            for child in children:
                # A member has synced all that it acknowledged, and would wait for peers that are
                # stopping too.
                child.kill() if role == "etcd" else child.terminate()
            for child in children:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_STOP_TIMEOUT_S)
                child.kill()
                child.wait()
        self._write()

    def _write(self) -> None:
        listed = [
            {**key._asdict(), "pid": child.pid, "address": self._addresses[key]}
            for key, child in self.children.items()
        ]
        write_json(self._folder / FILE, listed)

    def end_leftovers(self) -> None:
        """Ends what an earlier launcher left running when it was killed."""
        path = self._folder / FILE
        listed = msgspec.json.decode(path.read_bytes()) if path.exists() else []
        leftovers = []
        for entry in listed:
            with suppress(psutil.Error):
                process = psutil.Process(entry["pid"])
                # The number may be another program's by now; ours writes to a log in this folder.
                logs = {Path(file.path).parent for file in process.open_files() if file.fd == 2}
                if self._folder / "logs" in logs:
                    process.kill()
                    leftovers.append(process)
        psutil.wait_procs(leftovers, 2.0)
