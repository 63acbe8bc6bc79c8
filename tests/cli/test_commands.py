import json
import re

import pytest

import grainmesh
from grainmesh_api.calls import Hits
from tests.support.files import EXTENSIONS, event_line, json_lines
from tests.support.grains import ONE_OF_EACH
from tests.support.processes import run_here

BELIEF = ("add", "belief", "subject=john", "relation=likes", "object=coffee")
TERMINAL = {"TTY_COMPATIBLE": "1", "COLUMNS": "80", "TERM": "xterm"}


def found(result):
    return [hit["grain"]["hash"] for hit in result.json()]


def test_the_life_of_a_grain(cli):
    old = cli(*BELIEF).ok().strip()
    new = cli("supersede", old, "object=tea", "--json").json()["hash"]
    grain = cli("get", old, "--json").json()
    assert (grain["type"], grain["namespace"], grain["superseded_by"]) == ("belief", "default", new)
    assert [version["hash"] for version in cli("history", new, "--json").json()] == [old, new]
    assert found(cli("recall", "john", "--json")) == [new]
    assert found(cli("recall", "coffee", "--include-superseded", "--json")) == [old]
    assert new in cli("supersede", old, "object=milk").refusal()
    assert new in cli("get", old).ok()
    assert re.search(
        "john likes coffee.*superseded.*john likes tea", cli("history", old).ok(), re.S
    )
    cli("forget", new).ok()
    assert "has no grain" in cli("get", new).refusal()
    assert cli("namespaces", "--json").json() == [
        {"name": "default", "grains": 0, "types": {}, "superseded": 1, "forgotten": 1}
    ]


def test_every_type_is_stored_and_shown(cli):
    stored = [cli("add", name, json.dumps(fields)).ok() for name, fields in ONE_OF_EACH.items()]
    table = cli("recall").ok()
    assert all(address.strip() in table for address in stored)
    assert "consensus=1" in cli("namespaces").ok()


def test_pairs_take_the_kind_of_their_field(cli):
    words = ["subject=42", "object=true", "confidence=1", 'tags=["a"]', "n=7", "zip=01234", "e=a=b"]
    given = '\ufeff{"relation": "is", "n": 0}'
    time = "created_at=2026-01-15T12:00+02:00"
    fields = cli("add", "belief", "-", *words, time, "--json", stdin=given).json()["fields"]
    assert fields == {
        "type": "belief",
        "namespace": "default",
        "subject": "42",
        "relation": "is",
        "object": "true",
        "confidence": 1.0,
        "tags": ["a"],
        "n": 7,
        "zip": "01234",
        "e": "a=b",
        "created_at": 1768471200000,
    }


def test_numbers_keep_their_type(cli):
    context = {"big": 2**63 - 1, "float": 1.0, "one": 1}
    address = cli("add", "state", f"context={json.dumps(context)}").ok().strip()
    assert repr(cli("get", address, "--json").json()["fields"]["context"]) == repr(context)


def test_namespaces_do_not_mix(cli):
    foo, foobar = (cli(*BELIEF, "--namespace", name).ok().strip() for name in ("foo", "foobar"))
    assert found(cli("recall", "coffee", "--namespace", "foo", "--json")) == [foo]
    assert "has no grain" in cli("forget", foobar, "--namespace", "foo").refusal()
    assert "must not be empty" in cli("recall", "--namespace", "").refusal()


def test_recall_narrows_and_ranks(cli):
    near = cli(*BELIEF, "importance=0.9", "--vector", "[1, 0]").ok().strip()
    far = cli("add", "event", "content=我喜欢机器学习 coffee", "--vector", "[0, 1]").ok().strip()
    assert found(cli("recall", "--vector", "[1, 0.1]", "--mode", "vector", "--json")) == [near, far]
    assert found(cli("recall", "coffee", "--type", "event", "--json")) == [far]
    assert found(cli("recall", "--where", '{"importance": {"gt": 0.5}}', "--json")) == [near]
    assert found(cli("recall", "学习", "--json")) == [far]
    assert found(cli("recall", "-k", 1, "--json")) == [far]


def test_pending_vectors_are_mentioned_beside_the_json(cli, monkeypatch):
    cli(*BELIEF).ok()
    monkeypatch.setattr(Hits, "pending", 3)
    monkeypatch.setattr(grainmesh.Client, "recall", lambda *_, **__: Hits())
    result = cli("recall", "coffee", "--json")
    assert result.json() == []
    assert "pending for 3 grains" in result.err


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_export_and_import(cli, tmp_path, extension):
    old = cli(*BELIEF, "--vector", "[1, 2]").ok().strip()
    cli("supersede", old, "object=tea").ok()
    path = tmp_path / f"backup{extension}"
    exported = cli("export", path)
    assert "Exported 2 grains from the namespace 'default'" in exported.ok()
    assert ("Left out 1 caller-given vector" in exported.err) == (extension != ".jsonl")
    copy = ("--data", tmp_path / "copy", "--embedder", "none")
    assert run_here("import", path, *copy, "--json").json()["added"] == 2
    assert run_here("history", old, *copy).ok() == cli("history", old).ok()
    assert "Already there: 2" in cli("import", path).ok()


def test_an_import_shows_a_bar_on_a_terminal(cli, tmp_path):
    (path := tmp_path / "lines.jsonl").write_bytes(json_lines(event_line("x")))
    result = cli("import", path, "--json", env=TERMINAL)
    assert result.json()["added"] == 1
    assert "importing" in result.err
    assert "embedding" in result.err


@pytest.mark.parametrize("env", [{}, TERMINAL], ids=["piped", "terminal"])
def test_stored_text_is_shown_as_text(cli, env):
    nasty = "[bold]x[/nope] :smile: \x1b]0;owned\x07 \x9b2J \r\u202e"
    address = cli("add", "event", json.dumps({"content": nasty, nasty: [nasty]}), "-n", nasty).ok()
    within = ("-n", nasty)
    for command in (("get", address.strip(), *within), ("recall", *within), ("namespaces",)):
        shown = cli(*command, env=env).ok()
        assert "[bold]x[/nope]" in shown
        assert ":smile:" in shown
        for output in (shown, cli(*command, "--json", env=env).ok()):
            assert not re.search("\x1b]|[\x07\x9b\r\u202e]", output)
    assert cli("get", address.strip(), *within, "--json").json()["fields"]["content"] == nasty


def test_tables_fit_80_columns_with_whole_addresses(cli):
    fields = ONE_OF_EACH["observation"] | {"object": "word " * 60, "turn": "D1:3"}
    address = cli("add", "observation", json.dumps(fields)).ok().strip()
    cli("supersede", address, "n=1").ok()
    for command in (
        ("recall", "word", "--include-superseded"),
        ("history", address),
        ("get", address),
    ):
        lines = re.sub(r"\x1b\[[\d;]*m", "", cli(*command, env=TERMINAL).ok()).splitlines()
        assert max(map(len, lines)) <= 80
        assert any(address in line for line in lines)
        assert any("D1:3" in line for line in lines)


REFUSALS = [
    (("add", "fact", "subject=x"), 'it is now "belief"'),
    (("add", "belief", "subject=x"), "relation: is required"),
    (("add", "event", '{"content": '), "fields: is not valid JSON"),
    (("add", "event", "[1]"), "must be a JSON object"),
    (("add", "event", "hello"), "'hello' is not name=value"),
    (("add", "event", "content=x", "extra=[1,"), "extra: is not valid JSON"),
    (("add", "event", "content=x", "importance=NaN"), "importance: has NaN"),
    (("add", "event", "content=x", "created_at=2026-01-15T10:00"), "no time zone"),
    (("add", "event", "-"), "standard input: is not valid JSON"),
    (("get", "abc"), "64 hex digits"),
    (("recall", "--where", "{subject: 1}"), "--where: is not valid JSON"),
    (("recall", "--where", '{"subjct": "john"}'), "subjct"),
    (("recall", "--namspace", "foo"), "--namspace"),
    (("recall", "-k", "0"), "from 1 to 1,000"),
    (("import", "absent.jsonl"), "does not exist"),
    (("import", __file__), "must be one of .jsonl"),
    (("export", "absent/folder/out.mg"), "absent/folder/out.mg: No such file"),
    (("export", "out.mg", "--namespace", "nope"), "no namespace 'nope'"),
]


def test_mistakes_get_one_line_that_names_them(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli(*BELIEF).ok()
    for command, cause in REFUSALS:
        assert cause in cli(*command).refusal()
    assert len(cli("recall", "--json").json()) == 1
