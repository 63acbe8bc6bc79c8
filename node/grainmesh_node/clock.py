"""The time that a node proposes for its commands."""

import logging
import time

logger = logging.getLogger(__name__)

# Logged time never runs backwards, so a wild jump forwards would stay in the store for good.
MAX_JUMP_MS = 24 * 60 * 60 * 1000

_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # goes on through a suspend


def steady_ms() -> int:
    return time.clock_gettime_ns(_STEADY) // 1_000_000


def wall_ms() -> int:
    return time.time_ns() // 1_000_000


class Clock:
    """The wall clock, unless it leaps a day ahead of the time that has really passed."""

    def __init__(self) -> None:
        self._offset_ms = wall_ms() - steady_ms()
        self._warned = False

    def now_ms(self) -> int:
        shown_ms, expected_ms = wall_ms(), steady_ms() + self._offset_ms
        if shown_ms - expected_ms <= MAX_JUMP_MS:
            return shown_ms
        if not self._warned:
            self._warned = True
            logger.warning("ignoring a jump of the clock by over a day; restart if it is right")
        return expected_ms
