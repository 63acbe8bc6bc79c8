"""Runs `grainmesh node` with a clock that can be set wrong, and with traps that kill it.

Its first two arguments are a file that holds the clock's offset, and a folder of traps. A trap is
an empty file named for a point in the node's work; the first node to get there takes it and dies.
"""

import mmap
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from grainmesh import cli
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_bench.faults.rig.controls import OFFSET_NS, trap_name
from grainmesh_node.cell import checkpoints, mover
from grainmesh_node.node import Node
from grainmesh_node.rpc.cell_client import CellClient
from grainmesh_node.state import commands

_PIECES_BEFORE_DEATH = 2


def skew_clock(path: Path) -> None:
    """The product reads the time only by `time_ns`. `time.time` must stay true: gRPC makes its
    deadlines from that, and its core holds them against the system's clock.
    """
    with path.open("rb") as file:
        offset = mmap.mmap(file.fileno(), OFFSET_NS.size, access=mmap.ACCESS_READ)
    true_ns = time.time_ns
    time.time_ns = lambda: true_ns() + OFFSET_NS.unpack_from(offset)[0]


def step_of(operation: object) -> str | None:
    """The step of a slot move that an operation carries out."""
    match operation:
        case commands.Leave() | commands.Arrive() | commands.Fence() | commands.Sweep():
            return type(operation).__name__.lower()
        case commands.Load(page=page):
            return "activate" if page.fenced and page.complete else "copy"
        case commands.PutCatalog(catalog=stored):
            catalog = pb.Catalog.FromString(stored)
            if any(catalog.owners[move.slots[0]] == move.target for move in catalog.moves[:1]):
                return "flip"
    return None


class Traps:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def reach(self, step: str | None, done: bool) -> None:
        if step:
            with suppress(FileNotFoundError):
                (self._folder / trap_name(step, done)).unlink()
                os.kill(os.getpid(), signal.SIGKILL)

    def around(self, owner: object, name: str, step_in: Callable[..., str | None]) -> None:
        """Lays a point before a function and one after it, at the step that its arguments tell."""
        original = getattr(owner, name)

        def trapped(*arguments: Any, **options: Any) -> Any:
            step = step_in(*arguments)
            self.reach(step, done=False)
            result = original(*arguments, **options)
            self.reach(step, done=True)
            return result

        setattr(owner, name, trapped)

    def midway(self, step: str, pieces: Iterable[Any]) -> Iterator[Any]:
        for number, piece in enumerate(pieces):
            if number == _PIECES_BEFORE_DEATH:
                self.reach(step, done=False)
            yield piece

    def lay(self) -> None:
        for proposer in (Node, CellClient):
            self.around(proposer, "propose", lambda _, operation, *rest: step_of(operation))
        self.around(mover, "read_page", lambda *_: "copy")
        send, receive = checkpoints.send, checkpoints.receive
        checkpoints.send = lambda node: self.midway("send", send(node))
        checkpoints.receive = lambda folder, pieces, go_on: receive(
            folder, self.midway("receive", pieces), go_on
        )


if __name__ == "__main__":
    skew_clock(Path(sys.argv.pop(1)))
    Traps(Path(sys.argv.pop(1))).lay()
    cli.main()
