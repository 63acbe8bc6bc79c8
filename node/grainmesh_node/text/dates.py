"""The times that a query names, in English or as ISO dates. All are taken as UTC."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import islice

from grainmesh_api.codec import LATEST_MS

DAY_MS = 86_400_000

Span = tuple[int, int]  # from the first millisecond, up to but without the last
_Days = tuple[date, date]

_MAX_DATES = 4
_YEARS_BACK = 10  # in which a date without a year is looked for
_EPOCH, _DAY = date(1970, 1, 1), timedelta(1)

_MONTH_NAMES = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_MONTHS = [name[:3] for name in re.sub(r"\(.*?\)", "", _MONTH_NAMES).split("|")]
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_COUNTS = ("a", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")

_YEAR = r"(?P<year>(?:19|20)\d\d)"
_MONTH = rf"(?P<month>{_MONTH_NAMES})\.?"
_DAY_NUMBER = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_UNIT = "(?P<unit>day|week|month|year)"
_WEEKDAY = "|".join(_WEEKDAYS)
# Alone, "may" is mostly a verb and 2022 may be a port, so those need a word that leads to a time.
_LEAD = "(?:in|during|of|since|after|before|until|between|from)"
_FORMS = [
    re.compile(rf"(?<![\w/.-]){form}(?![\w/]|[.-]\w)", re.ASCII)
    for form in (
        rf"{_YEAR}-(?P<month>\d\d)(?:-(?P<day>\d\d)(?:t[\d:.]+z?)?)?",
        rf"{_DAY_NUMBER} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
        rf"{_MONTH} {_DAY_NUMBER}(?:(?:, ?| ){_YEAR})?",
        rf"{_MONTH},? (?:of )?{_YEAR}",
        rf"(?P<lead>(?:{_LEAD}|last|this) ){_MONTH}",
        rf"(?P<lead>{_LEAD} ){_YEAR}",
        r"(?P<near>today|tonight|this (?:morning|afternoon|evening)|yesterday|last night)",
        rf"(?:last|past) (?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) {_UNIT}s",
        rf"(?P<which>this|last) {_UNIT}",
        rf"(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) {_UNIT}s? (?P<ago>ago)",
        rf"(?:last|on) (?P<weekday>{_WEEKDAY})",
    )
]
# Most queries name no time, and this tells so in one pass.
_HINT = re.compile(rf"(?:19|20)\d\d|day|night|\b(?:this|last|past|ago|{_MONTH_NAMES})\b", re.ASCII)
_FROM = re.compile(r"\b(?:since|after) (?:the )?$")
_UNTIL = re.compile(r"\b(?:before|until) (?:the )?$")
_BESIDE = re.compile(r"(?:day|night|week|weekend|month)s? (?:before|after) (?:the )?$")
_RANGE = re.compile(r"\b(?:between|from) (?:the )?$")
_RANGE_JOINT = re.compile(r" (?:and|to|until) (?:the )?")

_ASKS_WHEN = re.compile(
    r"(?:since |until )?when\b|how long\b|(?:\w+ )?(?:what|which) (?:date|day|time|month|year)\b",
    re.IGNORECASE,
)
_TELLS_WHEN = re.compile(
    rf"\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|last|next|weekend|{_WEEKDAY}"
    rf"|(?:week|month|year)s?|days|(?!may)(?:{_MONTH_NAMES})|(?:19|20)\d\d|\d\d?:\d\d)\b"
)


def asks_when(query: str) -> bool:
    return bool(_ASKS_WHEN.match(query))


def tells_when(lower_text: str) -> bool:
    return bool(_TELLS_WHEN.search(lower_text))


def spans_in(query: str, now_ms: int) -> list[Span]:
    """Words such as "yesterday" count from `now_ms`."""
    text = query.lower()
    if not _HINT.search(text):
        return []
    text = " ".join(text.split())
    today = _EPOCH + timedelta(min(now_ms // DAY_MS, (date.max - _EPOCH).days - 400))
    spans: list[Span] = []
    earlier: list[Span] = []  # the first date of a range
    earlier_end = 0
    for start, match in _mentions(text):
        found = [(_ms(first), _ms(end)) for first, end in _days(match.groupdict(), today)]
        lead = text[max(start - 30, 0) : start]
        if earlier and _RANGE_JOINT.fullmatch(text, earlier_end, start):
            spans += _ranges(earlier, found)
        elif _BESIDE.search(lead):  # "the week before 3 June" is near that day
            spans += found
        elif _FROM.search(lead):
            spans += [(first, LATEST_MS) for first, _ in found[:1]]
        elif _UNTIL.search(lead):
            spans += [(0, first) for first, _ in found[:1]]
        else:
            spans += found
        earlier, earlier_end = found if _RANGE.search(lead) else [], match.end()
    return spans


def _mentions(text: str) -> list[tuple[int, re.Match[str]]]:
    """Each with the place of its first word. Where two forms overlap, the earlier form counts."""
    taken: list[tuple[int, re.Match[str]]] = []
    for form in _FORMS:
        for match in islice(form.finditer(text), 2 * _MAX_DATES):
            start = match.end("lead") if "lead" in form.groupindex else match.start()
            if all(match.end() <= at or other.end() <= start for at, other in taken):
                taken.append((start, match))
    return sorted(taken, key=lambda mention: mention[0])[:_MAX_DATES]


def _ranges(firsts: list[Span], lasts: list[Span]) -> Iterator[Span]:
    """Either end may lack its year, so each last goes with the nearest first before it."""
    for _, end in lasts:
        if starts := [start for start, _ in firsts if start < end]:
            start = max(starts)
            if len(lasts) == 1 or end - start <= 366 * DAY_MS:
                yield start, end


def _days(named: dict[str, str | None], today: date) -> Iterator[_Days]:
    """What one mention may mean, latest first. A date that does not exist means nothing."""
    if named.get("month") or named.get("year"):
        year = named.get("year")
        for each in [int(year)] if year else range(today.year, today.year - _YEARS_BACK, -1):
            with suppress(ValueError):
                days = _in_year(each, named.get("month"), named.get("day"))
                if year or days[0] <= today:
                    yield days
    elif near := named.get("near"):
        yield _unit_at("day", today, back=near in ("yesterday", "last night"))
    elif weekday := named.get("weekday"):
        yield _unit_at("day", today, (today.weekday() - _WEEKDAYS.index(weekday)) % 7 or 7)
    elif count := named.get("count"):
        back = int(count) if count.isdigit() else _COUNTS.index(count) or 1
        first, end = _unit_at(named["unit"], today, back)
        yield first, end if named.get("ago") else today + _DAY
    else:
        yield _unit_at(named["unit"], today, back=named["which"] == "last")


def _in_year(year: int, month: str | None, day: str | None) -> _Days:
    if month is None:
        return _unit_at("year", date(year, 1, 1), 0)
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
    return _unit_at("day" if day else "month", date(year, number, int(day or 1)), 0)


def _unit_at(unit: str | None, day: date, back: int) -> _Days:
    """The calendar's day, week, month or year that is `back` of them before the one of `day`."""
    if unit == "day":
        return day - back * _DAY, day - (back - 1) * _DAY
    if unit == "week":
        monday = day - (day.weekday() + 7 * back) * _DAY
        return monday, monday + 7 * _DAY
    if unit == "month":
        months = 12 * day.year + day.month - 1 - back
        first, end = (date(each // 12, each % 12 + 1, 1) for each in (months, months + 1))
        return first, end
    return date(day.year - back, 1, 1), date(day.year - back + 1, 1, 1)


def _ms(day: date) -> int:
    return (day - _EPOCH).days * DAY_MS
