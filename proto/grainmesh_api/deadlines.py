"""The deadline of the call that this thread is serving, for whatever it has to wait on."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class _Current(threading.local):
    deadline = math.inf


_current = _Current()


def start(timeout_s: float) -> None:
    """Begins a call on a thread that does nothing but serve calls."""
    _current.deadline = time.monotonic() + timeout_s


@contextmanager
def within(timeout_s: float) -> Iterator[None]:
    outer = _current.deadline
    _current.deadline = min(outer, time.monotonic() + timeout_s)
    try:
        yield
    finally:
        _current.deadline = outer


def remaining_s(at_most: float = math.inf) -> float:
    return max(min(_current.deadline - time.monotonic(), at_most), 0.0)
