"""Calls at a fixed rate, timed from when they were due: a stall counts for all that it delays."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from grainmesh import Error

Check = Callable[[], bool]
"""Says whether a call's answer was right. It runs outside the time."""


class Paced:
    def __init__(self) -> None:
        self.stopped = threading.Event()  # early only if a call fails
        self.timed: list[tuple[float, float]] = []  # when it was due, and the seconds until done


class Latency(NamedTuple):
    calls: int
    p50_ms: float
    p99_ms: float
    worst_ms: float


@contextmanager
def paced(call: Callable[[int], Check], per_second: float, senders: int) -> Iterator[Paced]:
    """Makes call number 0, 1, 2… until the block ends. Times are of `time.perf_counter`."""
    run, started = Paced(), time.perf_counter()

    def send(number: int) -> None:
        try:
            while True:
                due = started + number / per_second
                if run.stopped.wait(max(due - time.perf_counter(), 0)):
                    return
                is_right = call(number)
                run.timed.append((due, time.perf_counter() - due))
                if not is_right():
                    raise Error(f"call {number:,} gave a wrong answer")
                number += senders
        finally:
            run.stopped.set()

    with ThreadPoolExecutor(senders) as threads:
        sending = [threads.submit(send, first) for first in range(senders)]
        try:
            yield run
        finally:
            run.stopped.set()
        for future in sending:
            future.result()


def latency(run: Paced, since: float = 0, until: float = float("inf")) -> Latency:
    """Of the calls that were due between two times."""
    seconds = [spent for due, spent in run.timed if since <= due < until]
    if not seconds:
        raise Error("a stage ended before any call was due; raise the rate or the size")
    return Latency(len(seconds), *(float(s) * 1000 for s in np.percentile(seconds, [50, 99, 100])))
