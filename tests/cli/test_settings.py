"""Flags, variables and the settings file."""

import click
import pytest

from grainmesh.cli import grainmesh
from grainmesh.cli.settings import server_commands, variable_of
from tests.support.processes import run_here

COMMANDS = server_commands(click.Context(grainmesh))


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Runs a command up to where it would serve, and keeps what it was given in `start.given`."""

    def run(*words, file=None, env=None):
        if file is not None:
            path = tmp_path / "grainmesh.toml"
            path.write_bytes(file if isinstance(file, bytes) else file.encode())
            words += ("--config", path)
        return run_here(*words, env=env)

    run.given = {}
    for command in COMMANDS.values():
        monkeypatch.setattr(command, "callback", lambda **given: run.given.update(given))
    return run


def test_a_flag_beats_a_variable_a_table_the_top_and_the_default(start):
    top, table = 'data = "/d"\nport = 1\n', "[serve]\nport = 2\n[router]\nport = 9\n"
    env = {"GRAINMESH_PORT": "3"}
    for port, words, options in [
        (7410, [], {"file": 'data = "/d"'}),
        (1, [], {"file": top}),
        (2, [], {"file": top + table}),
        (3, [], {"file": top + table, "env": env}),
        (4, ["--port=4"], {"file": top + table, "env": env}),
    ]:
        start("serve", *words, **options).ok()
        assert start.given["port"] == port


def test_one_file_serves_every_command(start, tmp_path):
    file = """
        data = "r0"
        cluster = "prod"
        cell = 0
        name = "r0"
        replicas = ["r0=a:1", "r1=b:1"]
        nodes = ["a:1", "b:1"]
        found = true
        purge-after = inf
        [cluster-up]
        replicas = 5
    """
    for name in COMMANDS:
        start(*name.split("-"), file=file).ok()
        if "replicas" in COMMANDS[name].settings:
            assert start.given["replicas"] == (5 if name == "cluster-up" else "r0=a:1,r1=b:1")
    assert start.given["data"] == str(tmp_path / "r0")
    assert (start.given["nodes"], start.given["found"]) == ("a:1,b:1", True)
    assert start.given["purge_after_s"] == float("inf")


def test_each_option_has_the_variable_of_its_flag(start, tmp_path):
    assert set(COMMANDS) == {"serve", "router", "node", "member", "cluster-up"}
    for command in COMMANDS.values():
        assert all(option.envvar == variable_of(option) for option in command.settings.values())
    (file := tmp_path / "f.toml").write_text('nodes = "a:1"')
    env = {"CONFIG": file, "DRAIN_DELAY": 2, "CELLS": 3, "IDENTITY": "me", "QDRANT_API_KEY": "k"}
    start("router", env={f"GRAINMESH_{key}": str(value) for key, value in env.items()}).ok()
    assert (start.given["nodes"], start.given["drain_delay_s"]) == ("a:1", 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_any_editor_is_read(start, encoding):
    start("serve", file='# réglages\r\ndata = "/é"\r\n'.encode(encoding)).ok()
    assert start.given["data"] == "/é"


@pytest.mark.parametrize(
    ("file", "env", "said"),
    [
        ("prot = 1", {}, "'prot' is not a setting; did you mean port?"),
        ("cluster_tls = 'x'", {}, "did you mean cluster-tls?"),
        ("[routr]\nport = 1", {}, "did you mean router?"),
        ("[router]\nembedder = 'none'", {}, "'embedder' is not a setting of router"),
        ("config = 'other.toml'", {}, "'config' is not a setting"),
        ("port = 1.5", {}, "port in the settings file"),
        ("port = true", {}, "port must be a string or a number"),
        ("tls = ''", {}, "must not be empty"),
        ("[serve.port]\nx = 1", {}, "port must be a string or a number"),
        ("port = ", {}, "not valid TOML"),
        (b"\xff", {}, "not valid TOML"),
        pytest.param("#" * 2**21, {}, "over 1 MiB", id="huge"),
        ("", {"GRAINMESH_TSL": "x"}, "did you mean GRAINMESH_TLS?"),
        ("", {"GRAINMESH_ZZZZ": "x"}, "'GRAINMESH_ZZZZ' is not a setting; see docs/settings.md"),
        ("", {"GRAINMESH_PORT": "tcp://10.0.0.1:7410"}, "for GRAINMESH_PORT"),
    ],
)
def test_a_mistake_stops_the_start(start, file, env, said):
    assert said in start("serve", "--data=d", file=file, env=env).refusal()
    assert not start.given
