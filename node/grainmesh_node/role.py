"""All that differs between a node that runs alone and one that is a replica in a cell."""

from collections.abc import Callable
from typing import Protocol

from grainmesh_api.errors import InvalidArgument
from grainmesh_consensus.local import LocalLog
from grainmesh_consensus.log import Log
from grainmesh_node.clock import Clock
from grainmesh_node.state import commands
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage.records import Model


class Role(Protocol):
    def open_log(self, machine: Machine) -> Log:
        """Returns once the machine has all that the log had."""

    def persist[R](self, attempt: Callable[[], R]) -> R:
        """Runs a step of the node's start, again if the log is out of reach."""

    def now_ms(self) -> int: ...

    def tick_delay_ms(self) -> int:
        """How long to leave a due timer to another replica."""

    def embeds(self, namespace: str) -> bool:
        """Whether this node is the one to compute the namespace's vectors."""

    def agree_on_model(self, change: commands.SetModel) -> Model | None:
        """The model to set, which may be one that was set elsewhere first."""

    def collection(self, replica_id: bytes) -> str:
        """The name of this node's collection on a Qdrant server."""


class Alone:
    def __init__(self) -> None:
        self.now_ms = Clock().now_ms

    def open_log(self, machine: Machine) -> Log:
        if machine.notes():
            raise InvalidArgument(
                "this folder belongs to a replica of a cluster, and only its node may open it; "
                "connect to the cluster instead",
                reason="ERR_FOLDER",
            )
        return LocalLog(machine)

    def persist[R](self, attempt: Callable[[], R]) -> R:
        return attempt()

    def tick_delay_ms(self) -> int:
        return 0

    def embeds(self, namespace: str) -> bool:
        return True

    def agree_on_model(self, change: commands.SetModel) -> Model | None:
        return change.model

    def collection(self, replica_id: bytes) -> str:
        return f"grainmesh-{replica_id[:8].hex()}"
