"""`grainmesh mcp` as a process, and the examples of its page."""

import json
import re
import shlex
import subprocess
from pathlib import Path

from tests.support.hosted_cluster import hosted_cluster
from tests.support.mcp import model_of, over_stdio
from tests.support.processes import finish, start

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "mcp.md").read_text("utf-8")


def test_stdout_has_only_protocol_and_a_signal_ends_the_process(tmp_path):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    lines = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "recall"}},
    ]
    process = start("mcp", "--data", tmp_path, "--embedder", "none", stdin=subprocess.PIPE)
    try:
        print("not JSON", file=process.stdin)
        for line in lines:
            print(json.dumps({"jsonrpc": "2.0"} | line), file=process.stdin, flush=True)
        while (reply := json.loads(process.stdout.readline())).get("id") != 2:
            assert reply["jsonrpc"] == "2.0"
        assert reply["result"]["content"][0]["text"] == '{"hits":[]}'
        process.terminate()
        assert process.wait(60) == 0  # with its input still open
        assert process.stdout.read() == "" and "Traceback" not in process.stderr.read()
        assert list((tmp_path / "mcp").iterdir()) == []
    finally:
        process.kill()
        process.communicate()


def test_against_a_cluster(tmp_path):
    with (
        hosted_cluster(tmp_path, "none") as cluster,
        model_of(over_stdio("mcp", "--server", cluster.address, "--as", "ann")) as model,
    ):
        new = model("supersede", hash=model.fact(), changes={"object": "tea"})["hash"]
        assert model.found("tea") == [new]
        assert "likes tea" in model.text("assemble_context", query="tea")
        ballot = model("ballots", op="open", claim="x", voters=["ann"])["ballot"]
        assert model("ballots", op="vote", ballot=ballot, agree=True)["state"] == "passed"


def test_the_pages_examples_run(tmp_path):
    (command,) = re.findall(r"```sh\ngrainmesh (.*?)\n```", PAGE, re.DOTALL)
    (program,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    process = start(*shlex.split(command), "--port=0", "--embedder=none", cwd=tmp_path)
    try:
        url = process.stdout.readline().split()[-1]
        exec(program.replace("http://127.0.0.1:7412/mcp", url), {})
    finally:
        process.terminate()
        result = finish(process)
    assert (result.code, result.err) == (0, "")
