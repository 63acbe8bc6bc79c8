"""Files of other stores with far-off times, deep nesting, or no room to be joined in."""

import json
import sqlite3
from pathlib import Path

import pytest

SNAPSHOT = Path(__file__).with_name("moving") / "engrava.jsonl"


def thought(**changes):
    row = json.loads(SNAPSHOT.read_text("utf-8").splitlines()[1])
    row["data"] |= changes
    return json.dumps(row).encode()


def test_what_held_before_1970_does_not_hold_today(embedded, load):
    load(".jsonl", thought(valid_from="1950-01-01T00:00Z", valid_until="1965-01-01T00:00Z"))
    years = ("1940", "1960", "1968")
    assert [embedded.count(valid_at=f"{year}-01-01T00:00Z") for year in years] == [0, 1, 0]
    assert embedded.count() == 0


def test_a_time_of_writing_that_no_grain_can_have_is_kept_as_given(embedded, load):
    report = load(".jsonl", thought(created_at="1965-01-01T00:00Z"))
    assert any("created_at that is not from 1970" in lost.what for lost in report.left_out)
    [grain] = embedded.scan()
    assert grain.fields["engrava"]["created_at"] == "1965-01-01T00:00Z"


def test_nesting_that_parses_but_overflows_the_stack_later_is_refused(refusal):
    deep = thought(embedding_ref="@").replace(b'"@"', b'{"a":' * 50_000 + b"1" + b"}" * 50_000)
    assert "nested deeper" in refusal(".jsonl", deep)


def test_a_full_temporary_folder_is_named(load, monkeypatch):
    def cramped(name, connect=sqlite3.connect):
        database = connect(name)
        database.execute("PRAGMA max_page_count = 5")
        return database

    monkeypatch.setattr(sqlite3, "connect", cramped)
    with pytest.raises(OSError, match="temporary folder"):
        load(".jsonl", SNAPSHOT.read_bytes())
