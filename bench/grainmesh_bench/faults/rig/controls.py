"""The files through which the suite steers the wrapper of each node."""

import struct
import sys
from pathlib import Path

from grainmesh_router.local.processes import Key

OFFSET_NS = struct.Struct("q")


def trap_name(step: str, done: bool) -> str:
    return f"{'after' if done else 'before'}-{step}"


class Controls:
    def __init__(self, folder: Path, nodes: list[Key]) -> None:
        self._folder = folder
        for node in nodes:
            self._traps(node.cell).mkdir(parents=True, exist_ok=True)
            self._clock(node).write_bytes(OFFSET_NS.pack(0))

    def _clock(self, node: Key) -> Path:
        return self._folder / f"{node}.clock"

    def _traps(self, cell: int | None) -> Path:
        return self._folder / f"cell-{cell}-traps"

    def program(self, node: Key) -> list[str]:
        files = map(str, (self._clock(node), self._traps(node.cell)))
        return [sys.executable, "-P", "-m", f"{__package__}.wrapper", *files]

    def set_clock(self, node: Key, offset_s: float) -> None:
        with self._clock(node).open("r+b") as file:  # in place, since the node has it mapped
            file.write(OFFSET_NS.pack(int(offset_s * 1e9)))

    def set_trap(self, cell: int, step: str, done: bool = False) -> Path:
        """The file is gone once a node of the cell has sprung the trap."""
        path = self._traps(cell) / trap_name(step, done)
        path.touch()
        return path
