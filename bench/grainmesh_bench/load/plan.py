"""The settings of one run. They go into its report, so the token is not among them."""

import math
from typing import Literal

import msgspec

_MAX_POINTS = 600


class Plan(msgspec.Struct, frozen=True):
    label: str | None
    workload: str
    mix: dict[str, float]
    agents: int
    processes: int
    connections: int
    rate: float | None  # calls a second; None is a closed loop
    max_wait_s: float
    duration_s: float
    warmup_s: float
    timeout_s: float
    namespaces: int
    skew: float
    preload: int
    batch_size: int
    seed: int
    keep: bool = False  # the namespaces, after the run

    @property
    def tick_s(self) -> float:
        """How often a client process tells what it has measured."""
        return 1.0 if self.duration_s >= 20 else 0.25

    @property
    def ticks_per_point(self) -> int:
        """Keeps the timeline of a long run as small as that of a short one."""
        return math.ceil(self.duration_s / self.tick_s / _MAX_POINTS)

    def share(self, total: int, process: int) -> int:
        return len(range(process, total, self.processes))


class Target(msgspec.Struct, frozen=True):
    """The store under load."""

    addresses: list[str]
    kind: Literal["given", "scratch server", "scratch cluster"]
    embedder: str | None
    dimensions: int  # of the vectors that agents send; 0 if they send none
