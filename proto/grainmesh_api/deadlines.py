"""The deadline of the call that this thread is serving, for whatever it has to wait on."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


class _Current(threading.local):
    deadline = math.inf


_current = _Current()


def start(timeout_s: float) -> None:
    """Begins a call on a thread that does nothing but serve calls."""
    _current.deadline = time.monotonic() + timeout_s


def current() -> float:
    return _current.deadline


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """Sets the deadline for a block, as on a thread that helps with another's call."""
    outer, _current.deadline = _current.deadline, deadline
    try:
        yield
    finally:
        _current.deadline = outer


def within(timeout_s: float) -> AbstractContextManager[None]:
    return until(min(_current.deadline, time.monotonic() + timeout_s))


def remaining_s(at_most: float = math.inf) -> float:
    return max(min(_current.deadline - time.monotonic(), at_most), 0.0)
