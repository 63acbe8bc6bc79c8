import json
import os
import re
import signal

import pytest

import grainmesh
from grainmesh_api.schema import TYPES
from tests.support.grains import belief
from tests.support.processes import finish, run, run_here, serving, start
from tests.support.shared import shared_lines

NO_MODEL = ("--embedder", "none")
QUESTION = ("recall", "When did Caroline go to the LGBTQ support group?", "--namespace", "conv-26")


def test_help_imports_nothing_heavy():
    imports = run("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    assert "click" in imports
    assert not re.findall(r"\| +(numpy|grpc|google|rich|msgspec|grainmesh_node)\b", imports)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_server_stops_cleanly(tmp_path, number):
    with serving(tmp_path, *NO_MODEL) as server:
        with grainmesh.connect(server.address) as db:
            address = db.add("belief", belief())
        server.process.send_signal(number)
        assert server.process.stdout.readline().startswith("health and metrics on http://")
        assert server.process.stdout.readline().startswith("console on http://")
        assert finish(server.process) == (0, "", "")
    assert "coffee" in run_here("get", address, "--data", tmp_path).ok()


def test_a_busy_folder_or_port_and_a_stopped_server_are_explained(tmp_path):
    with serving(tmp_path / "a", *NO_MODEL) as server:
        assert "--server" in run("namespaces", "--data", tmp_path / "a").refusal()
        port = server.address.split(":")[1]
        assert "port in use" in run("serve", "--data", tmp_path / "b", "--port", port).refusal()
    assert "cannot reach" in run("namespaces", "--server", server.address).refusal()


def test_a_closed_pipe_ends_the_command_quietly(tmp_path):
    with grainmesh.open(tmp_path, embedder="none") as db:
        db.add("belief", belief())
    reading, writing = os.pipe()
    os.close(reading)
    process = start("recall", "--data", tmp_path, stdout=writing)
    os.close(writing)
    result = finish(process)
    assert (result.code, result.err) == (1, "")


def test_ctrl_c_is_one_line(tmp_path):
    os.mkfifo(path := tmp_path / "endless.jsonl")
    process = start(
        *("import", path, "--data", tmp_path / "data", *NO_MODEL),
        # A test run that was started in the background ignores SIGINT, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with path.open("w"):  # returns once the import is reading
        process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.code, result.refusal()) == (130, "error: interrupted")


def test_the_demo_shows_every_type_and_cleans_up(tmp_path):
    shown = run("demo", env={"TMPDIR": str(tmp_path)}).ok()
    assert all(re.search(rf"^{name} +[0-9a-f]{{64}}$", shown, re.M) for name in TYPES)
    assert re.search("By meaning.*The card was declined.*By keyword", shown, re.S)
    assert "Maya drinks green tea" in shown
    assert not list(tmp_path.glob("grainmesh-demo-*"))


def test_reindex_changes_the_model(tmp_path):
    data = ("--data", tmp_path)
    for name in ("a", "b"):
        add = ("add", "event", "content=The card was declined", "--vector", "[1, 2]", "-n", name)
        run_here(*add, *data, *NO_MODEL).ok()
    model = ("--embedder", "Xenova/all-MiniLM-L6-v2")
    assert "grainmesh reindex" in run_here("recall", "x", *data, *model).refusal()
    assert run_here("reindex", *data, *model, "--json").json()["dimensions"] == 384
    for name in ("a", "b"):
        # Searching by vector loads no model, so only the reindex can have embedded the grain.
        assert run_here("recall", "--vector", [1] * 384, "-n", name, *data, "--json").json()


@pytest.fixture
def conversation(tmp_path):
    """The one that is asked about. The tests of quality and of clusters import them all."""
    turns = [turn for turn in shared_lines("locomo-turns.jsonl") if turn["namespace"] == "conv-26"]
    path = tmp_path / "turns.jsonl"
    path.write_text("".join(f"{json.dumps(turn)}\n" for turn in turns))
    return path


def check_locomo(conversation, *store):
    run("import", conversation, *store).ok()
    result = run(*QUESTION, "-k", 3, *store)
    assert "I went to a LGBTQ support group yesterday and it was so powerful." in result.ok()
    assert "turn=D1:3 " in result.out
    assert result.err == ""


def test_locomo_in_a_folder(conversation, tmp_path):
    check_locomo(conversation, "--data", tmp_path / "data")


def test_locomo_through_a_server(conversation, tmp_path):
    with serving(tmp_path / "data") as server:
        check_locomo(conversation, "--server", server.address)
