"""The dates and identifiers that are read from a query."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grainmesh_api.codec import LATEST_MS
from grainmesh_node.text.dates import asks_when, spans_in
from grainmesh_node.text.identifiers import has_identifier, identifiers_in

NOW_MS = int(datetime(2025, 1, 15, 10, tzinfo=UTC).timestamp() * 1000)  # a Wednesday


def days(query):
    def day(time_ms):
        return (
            f"{datetime.fromtimestamp(time_ms / 1000, UTC):%F}" if 0 < time_ms < LATEST_MS else ""
        )

    return [f"{day(start)}..{day(end)}" for start, end in spans_in(query, NOW_MS)]


@pytest.mark.parametrize(
    ("wordings", "span"),
    [
        ("3 May 2023|May 3rd, 2023?|the 3rd of may, 2023|2023-05-03", "2023-05-03..2023-05-04"),
        ("2023-05-03T10:00Z|the week before May 3,2023", "2023-05-03..2023-05-04"),
        ("in December 2023|Dec. 2023|2023-12|december of 2023", "2023-12-01..2024-01-01"),
        ("in 2022.|summer of 2022", "2022-01-01..2023-01-01"),
        ("yesterday|last night|a day ago|last Tuesday", "2025-01-14..2025-01-15"),
        ("today|this morning", "2025-01-15..2025-01-16"),
        ("last Wednesday|7 days ago", "2025-01-08..2025-01-09"),
        ("last week|one week ago", "2025-01-06..2025-01-13"),
        ("last month", "2024-12-01..2025-01-01"),
        ("in the past three days", "2025-01-12..2025-01-16"),
        ("since March 2024|after March|since march", "2024-03-01.."),
        ("before 2024", "..2024-01-01"),
    ],
)
def test_ways_to_name_one_time(wordings, span):
    for wording in wordings.split("|"):
        assert days(f"What failed {wording}") == [span], wording


def test_a_date_without_a_year_is_in_each_past_year_that_has_it():
    assert days("on 29 February") == [f"{year}-02-29..{year}-03-01" for year in (2024, 2020, 2016)]
    assert days("in May")[:2] == ["2024-05-01..2024-06-01", "2023-05-01..2023-06-01"]


def test_a_range_covers_what_lies_between():
    assert "2023-03-03..2023-06-10" in days("between March 3 and June 9, 2023")
    assert "2021-03-01..2023-07-01" in days("from March 2021 to June 2023")


@pytest.mark.parametrize(
    "query", ["may I march", "port 2022", "31 June 2023", "2023-13-01", "/logs/2023-05-03/a", ""]
)
def test_what_is_no_date(query):
    assert days(query) == []


WORDS = (
    "in since before from to last this 0 31 999 0000 1900 2099 2023-02-30 may feb years days ago"
)


@given(st.lists(st.sampled_from(WORDS.split()), max_size=9), st.integers(0, LATEST_MS))
def test_no_wording_and_no_time_is_an_error(words, now_ms):
    assert all(type(start) is type(end) is int for start, end in spans_in(" ".join(words), now_ms))


def test_questions_for_a_time():
    assert all(map(asks_when, ["When did it fail?", "how long ago", "In which year"]))
    assert not any(map(asks_when, ["What happens when it fails?", "whenever"]))


def test_identifiers_are_told_from_words():
    query = (
        "Did E4012, ERR_DISK or getUser hit /srv/a.py (ops-12), e.g. on a 2nd follow-up in 2023?"
    )
    assert identifiers_in(query) == ["e4012", "err_disk", "getuser", "/srv/a.py", "ops-12"]
    assert identifiers_in("错误E4012的原因") == ["e4012"]


def test_an_identifier_matches_only_as_a_whole():
    for text in ("web-1", "on web-1.", "(web-1)", "hosts/web-1", "web-12 and web-1:80"):
        assert has_identifier(text, "web-1"), text
    for text in ("web-12", "web-1-old", "old-web-1", "web-1.5", "web 1"):
        assert not has_identifier(text, "web-1"), text
