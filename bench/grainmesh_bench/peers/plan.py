"""What one run measures, and at what size."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from grainmesh_bench.peers.targets import rows_named


@dataclass(frozen=True)
class Plan:
    rows: frozenset[str]
    peers: tuple[str, ...]
    grains: int
    namespaces: int
    seed: int
    rounds: int
    calls: int  # at most, in a round of an embedded row
    seconds: float  # at most, for a round
    scratch: Path | None
    venvs: Path | None
    say: Callable[[str], object]

    def wants(self, *names: str) -> bool:
        return any(self.rows.intersection(rows_named(name)) for name in names)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="grainmesh-bench-", dir=self.scratch) as name:
            yield Path(name).resolve()
