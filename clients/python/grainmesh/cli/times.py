"""Durations and times, as they are typed and as they are shown."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import click

_UNITS_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1_000, "ms": 1}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|[dhms])")


class _Duration(click.ParamType[float]):
    """Seconds. A bare number is refused, since an expiry of 30 could be meant as days."""

    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        parts = _PART.findall(value)
        total_ms = round(sum(float(number) * _UNITS_MS[unit] for number, unit in parts))
        if not total_ms or _PART.sub("", value):
            cause = "is not a duration above zero, such as 500ms, 90s, 1h30m or 30d"
            self.fail(f"{value!r:.80} {cause}", param, ctx)
        return total_ms / 1000


class _Time(click.ParamType[int | str]):
    """Epoch milliseconds, or text that the SDK reads as a time with its zone."""

    name = "time"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> int | str:
        return int(value) if re.fullmatch("-?[0-9]{1,20}", value) else str(value)


DURATION, TIME = _Duration(), _Time()


def named_duration(pair: str, form: str, endless: str | None = None) -> tuple[str, Any]:
    """The name and seconds of NAME=DURATION, with None for the word `endless`."""
    name, equals, duration = pair.partition("=")
    if not equals:
        raise click.UsageError(f"{pair!r:.80} is not {form}")
    try:
        return name, None if duration == endless else DURATION.convert(duration, None, None)
    except click.BadParameter as error:
        error.param_hint = f"{name!r:.80}"
        raise


def duration_text(seconds: int) -> str:
    text, rest_ms = "", seconds * 1000
    for unit, size_ms in _UNITS_MS.items():
        count, rest_ms = divmod(rest_ms, size_ms)
        text += f"{count}{unit}" if count else ""
    return text


def time_text(epoch_ms: int) -> str:
    time = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=epoch_ms)
    precision = "milliseconds" if epoch_ms % 1000 else "seconds"
    return time.isoformat(timespec=precision).replace("+00:00", "Z")
