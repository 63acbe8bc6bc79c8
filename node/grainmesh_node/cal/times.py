"""The times that a query may name. Each is a span of epoch milliseconds, with both ends in it."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime

from dateutil.relativedelta import relativedelta

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.values import epoch_ms

Span = tuple[int, int]

# As milliseconds this is in 1973, and as seconds in the year 5138.
_SECONDS_BELOW = 10**11
_UNITS = {
    "second": relativedelta(seconds=1),
    "minute": relativedelta(minutes=1),
    "hour": relativedelta(hours=1),
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "year": relativedelta(years=1),
}
_SHORT = {"s": "second", "m": "minute", "min": "minute", "h": "hour", "d": "day", "w": "week"}
_LENGTH = re.compile(
    rf"(last |past )?(?:([0-9]{{1,6}}) ?|an? )?"
    rf"(?:({'|'.join(_UNITS)})s?|({'|'.join(_SHORT)}))( ago)?"
)
_DATE = re.compile(r"([0-9]{4})(?:-([0-9]{2})(?:-([0-9]{2}))?)?")
_CALENDAR = ("today", "yesterday", "this week", "this month", "this year")


def of_number(number: float) -> Span:
    """The specification counts in seconds, and grains in milliseconds."""
    if abs(number) >= _SECONDS_BELOW:
        return math.floor(number), math.floor(number)
    start = math.floor(number * 1000)
    return start, start + (999 if type(number) is int else 0)


def of_text(text: str, now_ms: Callable[[], int]) -> Span:
    """Days are those of UTC. The clock is read only for a time that depends on it."""
    phrase = " ".join(text.lower().split())
    try:
        if phrase == "now":
            return (time_ms := now_ms()), time_ms
        if phrase in _CALENDAR:
            return _of_calendar(phrase, _datetime(now_ms()))
        if date := _DATE.fullmatch(phrase):
            year, month, day = (int(part or 1) for part in date.groups())
            unit = "day" if date[3] else "month" if date[2] else "year"
            return _whole(datetime(year, month, day, tzinfo=UTC), unit)
        if (length := _LENGTH.fullmatch(phrase)) and (length[1] or length[2] or length[5]):
            now = _datetime(now_ms())
            start = epoch_ms(now - _UNITS[length[3] or _SHORT[length[4]]] * int(length[2] or 1))
            return start, start if length[5] else epoch_ms(now)
        return (time_ms := epoch_ms(datetime.fromisoformat(phrase.upper()))), time_ms
    except ValueError, OverflowError:
        raise InvalidArgument(f"{text!r:.60} is not a time") from None


def _datetime(time_ms: int) -> datetime:
    return datetime.fromtimestamp(time_ms / 1000, UTC)


def _whole(start: datetime, unit: str) -> Span:
    return epoch_ms(start), epoch_ms(start + _UNITS[unit]) - 1


def _of_calendar(phrase: str, now: datetime) -> Span:
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    start, unit = {
        "today": (today, "day"),
        "yesterday": (today - _UNITS["day"], "day"),
        "this week": (today - _UNITS["day"] * today.weekday(), "week"),
        "this month": (today.replace(day=1), "month"),
        "this year": (today.replace(month=1, day=1), "year"),
    }[phrase]
    return _whole(start, unit)
