"""Lets reads go before bulk work, with which they share Python's one interpreter lock.

Left to itself, a busy thread gives that lock up only after 5 ms, and a read needs it many times.
"""

import time
from collections.abc import Iterable, Iterator
from operator import length_hint
from threading import get_ident

_FEW = 16  # items, which are done before a read would notice
_TURN_S = 0.0002
_MAX_WAIT_S = 0.001  # for each turn, so that a flood of reads slows bulk work but never stops it
_MINDFUL_FOR_S = 2.0


class _Readers:
    def __init__(self) -> None:
        self.now: set[int] = set()  # threads
        self.last: int | None = None
        self.expected_until = 0.0


readers = _Readers()
"""A thread is in `now` while it reads, and sets `last`."""


def step_aside() -> None:
    """For a reader that is about to wait, perhaps for the very work that would wait for it."""
    readers.now.discard(get_ident())


def in_turns[T](items: Iterable[T]) -> Iterable[T]:
    """The items, with pauses between them while other threads are reading."""
    return items if 0 < length_hint(items) <= _FEW else _paced(items)


def _paced[T](items: Iterable[T]) -> Iterator[T]:
    clock, due_at = time.monotonic, 0.0
    for item in items:
        yield item
        if (readers.last or readers.expected_until) and clock() > due_at:
            _give_way()
            due_at = clock() + _TURN_S


def _give_way() -> None:
    now, last, readers.last = time.monotonic(), readers.last, None
    if last and last != get_ident():
        readers.expected_until = now + _MINDFUL_FOR_S
    if now > readers.expected_until:
        readers.expected_until = 0.0
        return
    time.sleep(0)  # a read that has only just arrived is not yet among the readers
    while readers.now and time.monotonic() < now + _MAX_WAIT_S:
        time.sleep(_TURN_S / 2)
