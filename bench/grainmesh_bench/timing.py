"""Times calls one by one, and checks each answer outside the time."""

import time
from collections.abc import Callable, Iterable

import msgspec
import numpy as np

from grainmesh import Error


class Timing(msgspec.Struct):
    name: str
    calls: int
    per_second: float  # grains for a batch, and otherwise calls
    p50_ms: float
    p90_ms: float
    p99_ms: float


def measure[T, R](
    name: str,
    inputs: Iterable[T],
    call: Callable[[T], R],
    is_right: Callable[[T, R], bool],
    units: int | None = None,
) -> Timing:
    seconds: list[float] = []
    for given in inputs:
        started = time.perf_counter()
        answer = call(given)
        seconds.append(time.perf_counter() - started)
        if not is_right(given, answer):
            raise Error(f"{name}: call {len(seconds):,} gave a wrong answer")
    times_ms = (round(float(s) * 1000, 4) for s in np.percentile(seconds, [50, 90, 99]))
    return Timing(name, len(seconds), round((units or len(seconds)) / sum(seconds)), *times_ms)
