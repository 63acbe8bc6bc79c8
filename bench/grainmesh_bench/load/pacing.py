"""When calls are meant to start, in seconds from the start of a stage."""

import math
from typing import NamedTuple, Protocol


class Turn(NamedTuple):
    at: float | None  # None when the stage has no more calls
    missed: int = 0  # calls before this one that had waited too long, and will not be made


class Pace(Protocol):
    def turn(self, now: float) -> Turn:
        """For an agent that is free."""

    def backlog(self, now: float) -> int:
        """Calls that are due, and that no agent has taken."""


class ClosedLoop:
    """An agent calls again as soon as it has its answer."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def turn(self, now: float) -> Turn:
        return Turn(now if now < self._seconds else None)

    def backlog(self, now: float) -> int:
        return 0


class FixedRate:
    """Calls fall due on a timetable, however the store is doing. The backlog is only a number."""

    def __init__(
        self, rate: float, offset_s: float, seconds: float, max_wait_s: float, drains: bool
    ) -> None:
        self._rate = rate
        self._offset_s = offset_s
        self._max_wait_s = max_wait_s
        self._closes_at = math.inf if drains else seconds
        self._total = self._before(seconds)
        self._taken = 0

    def _before(self, moment: float) -> int:
        # Rounded first, so that a call on the very boundary does not hang on a float's last digit.
        return max(math.ceil(round((moment - self._offset_s) * self._rate, 6)), 0)

    def turn(self, now: float) -> Turn:
        missed = self.backlog(now - self._max_wait_s)
        self._taken += missed
        if self._taken == self._total or now >= self._closes_at:
            return Turn(None, missed)
        self._taken += 1
        return Turn(self._offset_s + (self._taken - 1) / self._rate, missed)

    def backlog(self, now: float) -> int:
        return max(min(self._before(now), self._total) - self._taken, 0)
