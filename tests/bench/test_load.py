"""`bench load` with real client processes. Faults are planted in a server in this one."""

import json
import os
import re
import signal
import sys
import threading
import time
from unittest import mock

import psutil
import pytest

import grainmesh
from grainmesh_api import calls
from grainmesh_bench.load import namespaces
from grainmesh_bench.load.mixes import OPERATIONS
from grainmesh_node.node import Node
from grainmesh_router.standalone import serve
from tests.support.processes import finish, run_here, start

SMALL = ("--namespaces=3", "--preload=60", "--agents=4", "--warmup=0", "--batch-size=3")
EVEN = "--workload=" + ",".join(f"{name}=1" for name in OPERATIONS)


@pytest.fixture
def server(tmp_path):
    with serve(tmp_path / "data", port=0, embedder="none") as address:
        yield address


def load(server, *options):
    return run_here("bench", "load", "--server", server, *SMALL, *options)


def plant(monkeypatch, change):
    """`change(call, answer)` gives what the server answers instead."""
    call, write_all = Node.call, Node.write_all

    monkeypatch.setattr(Node, "call", lambda node, asked: change(asked, call(node, asked)))
    monkeypatch.setattr(
        Node,
        "write_all",
        lambda node, group: list(map(change, group, write_all(node, group), strict=True)),
    )


def test_a_run_reports_each_operation_and_keeps_to_its_own_namespaces(server, tmp_path):
    page, label = tmp_path / "report.html", "<script>alert(1)</script>"
    with grainmesh.connect(server) as db:
        db.add("event", {"content": "not the harness's"})
        options = ("--rate=150", "--duration=1", "--max-wait=60", "--warmup=0.2", "--skew=2")
        result = load(
            f"{server},{server}",
            *(EVEN, *options, "--processes=2", "--connections=3", "--token=hush-hush"),
            *("--keep", "--json", "--html", page, "--label", label),
        )
        sizes = {namespace.name: namespace.grains for namespace in db.namespaces()}
        assert db.describe().dimensions == 0
    report, html = result.json(), page.read_text("utf-8")

    assert [row["operation"] for row in report["operations"] if row["calls"]] == list(OPERATIONS)
    assert report["total"]["calls"] == sum(row["calls"] for row in report["operations"]) == 150
    assert sum(sum(point["calls"].values()) for point in report["timeline"]) == 150
    assert (report["errors"], report["wrong"], report["missed"]) == ([], [], 0)
    assert len(report["clients"]["process_cpu"]) == 2
    assert any("keywords alone" in note for note in report["notes"])

    assert sizes.pop("default") == 1
    assert list(sizes) == report["namespaces"]
    assert all(report["run_id"] in name for name in sizes)
    assert sizes[report["namespaces"][0]] > 2 * sizes[report["namespaces"][-1]]

    assert "load " in result.err and "\x1b" not in result.err
    assert "hush-hush" not in result.out + result.err + html
    assert html.count("<svg") >= 3
    assert "<script" not in html and "&lt;script&gt;alert(1)" in html
    assert not re.search(r'(src|href)="(?!#)|url\((?!#)|@import', html)


def test_planted_wrong_answers_give_exit_1(server, monkeypatch):
    def corrupt(call, answer):
        match call:
            case calls.Add(drafts=[_]):
                return ["0" * 64]
            case calls.Get():
                return [None] * len(answer)
            case calls.Recall(query=""):
                return calls.Hits(answer[1:])
            case calls.Recall():
                own = call.query.split()[0]
                return calls.Hits(hit for hit in answer if own not in str(hit.grain.fields))
            case calls.Count(selection=calls.Selection(include_superseded=False)):
                return 1
        return answer

    plant(monkeypatch, corrupt)
    result = load(server, EVEN, "--rate=200", "--duration=0.5", "--max-wait=60", "--json")
    found = {(wrong["operation"], wrong["cause"]) for wrong in json.loads(result.out)["wrong"]}
    assert result.code == 1
    assert re.search(r"error: the store gave \d+ wrong answers", result.err)
    assert {name for name, _ in found} == {"add", "get", "newest", "keyword", "hybrid", "count"}
    assert {("keyword", "the best match is missing"), ("count", "grains are missing")} <= found


def stall_once(monkeypatch, seconds):
    first = threading.Lock()

    def stall(call, answer):
        if isinstance(call, calls.Get) and first.acquire(blocking=False):
            time.sleep(seconds)
        return answer

    plant(monkeypatch, stall)


ONE_READER = ("--workload=get=1", "--agents=1", "--rate=40", "--duration=1", "--json")


def test_fixed_rate_latency_counts_from_the_intended_start(server, monkeypatch):
    stall_once(monkeypatch, 1.2)
    report = load(server, *ONE_READER, "--max-wait=60").json()
    assert (report["total"]["calls"], report["missed"]) == (40, 0)
    # One call was slow, but half were due in the first 0.5 s, and none could end before 1.2 s.
    assert report["total"]["latency"]["p50_ms"] >= 650
    assert report["wait"]["p50_ms"] >= 650
    assert max(point["backlog"] for point in report["timeline"]) >= 30
    assert any("rate was not held" in note for note in report["notes"])


def test_a_backlog_past_its_bound_is_counted_as_missed(server, monkeypatch):
    stall_once(monkeypatch, 1.0)
    report = load(server, *ONE_READER, "--max-wait=0.5").json()
    assert report["missed"] >= 19
    assert report["missed"] + report["total"]["calls"] == 40
    assert any("never made" in note for note in report["notes"])


def test_errors_are_counted_by_cause(server, monkeypatch, tmp_path):
    def refuse(call, answer):
        if isinstance(call, calls.Recall):
            raise grainmesh.Denied("<b>not today</b>\x1b[2J")
        return answer

    plant(monkeypatch, refuse)
    options = ("--workload=keyword=1", "--rate=50", "--duration=0.2", "--max-wait=60")
    result = load(server, *options, "--html", tmp_path / "report.html")
    assert (result.code, result.err.splitlines()[-1]) == (1, "error: no call succeeded")
    assert "error: ERR_DENIED (10 keyword)" in result.out and "\x1b" not in result.out
    assert "&lt;b&gt;not today" in (tmp_path / "report.html").read_text("utf-8")


def test_a_namespace_that_is_not_empty_is_left_alone(server, monkeypatch):
    monkeypatch.setattr(namespaces, "new_run_id", lambda: "taken")
    with grainmesh.connect(server) as db:
        db.add("event", {"content": "mine"}, namespace="load-taken-2")
        assert "load-taken-2 is not empty" in load(server).refusal()
        assert [(found.name, found.grains) for found in db.namespaces()] == [("load-taken-2", 1)]


def test_a_run_drops_its_own_namespaces_and_no_other(server):
    with grainmesh.connect(server) as db:
        db.add("event", {"content": "mine"}, namespace="load-mine-0")
        assert "\ndropped: load-" in load(server, "--duration=0.1").ok()
        assert [(found.name, found.grains) for found in db.namespaces()] == [("load-mine-0", 1)]


def test_a_drop_that_fails_is_told_and_spoils_nothing(embedded):
    with namespaces.claimed(embedded, "x", 3, keep=False) as claim:
        embedded.close()
    assert not claim.dropped and "closed" in claim.problem


def test_ctrl_c_on_a_scratch_server_gives_a_partial_report_and_leaves_nothing(tmp_path):
    options = (*SMALL, "--duration=120", "--processes=2", "--json")
    process = start("bench", "load", *options, env={"TMPDIR": str(tmp_path)}, process_group=0)
    try:
        assert any(line.startswith("load ") for line in process.stderr)
        family = psutil.Process(process.pid).children(recursive=True)
        assert list(tmp_path.glob("grainmesh-*"))
    finally:
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        result = finish(process)
    report = json.loads(result.out)
    assert (result.code, result.err.splitlines()[-1]) == (130, "error: interrupted")
    assert report["interrupted"] and report["total"]["calls"] and not report["wrong"]
    assert report["target"]["dimensions"] == 384
    assert len(family) >= 3 and not any(child.is_running() for child in family)
    assert not list(tmp_path.glob("grainmesh-*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--workload=heavy"], "must be write-heavy, recall-heavy, mixed, or weights"),
        (["--workload=add=1,put=1"], "'put' is not one of add,"),
        (["--workload=add=1,add=2"], "add is given twice"),
        (["--workload=add=lots"], "must be a number"),
        (["--workload=add=0"], "one at least above 0"),
        (["--workload=add=nan"], "must be finite"),
        (["--rate=0"], "--rate"),
        (["--duration=nan"], "is not a number"),
        (["--max-wait=1"], "--max-wait needs --rate"),
        (["--agents=2", "--processes=3"], "--processes must be at most --agents"),
        (["--agents=2", "--connections=3"], "--connections must be from"),
        (["--server=nowhere"], "--server: must be HOST:PORT"),
        (["--server="], "must not be empty"),
        (["--server=127.0.0.1:1", "--cells=1"], "not both"),
        (["--token=secret"], "--token needs --server"),
        (["--keep"], "--keep needs --server"),
        (["--html=no/such/folder/report.html"], "--html"),
    ],
)
def test_bad_options_are_refused(options, message):
    assert message in run_here("bench", "load", *options).refusal()


def test_a_missing_plotting_library_is_named_before_the_run(tmp_path):
    with mock.patch.dict(sys.modules, {"jinja2": None}):
        sys.modules.pop("grainmesh_bench.load.page", None)
        refusal = run_here("bench", "load", "--html", tmp_path / "report.html").refusal()
    assert "needs jinja2" in refusal and "grainmesh[bench]" in refusal
