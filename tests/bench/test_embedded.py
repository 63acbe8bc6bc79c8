import pytest

from grainmesh import Error
from grainmesh_bench.timing import measure
from tests.support.processes import run_here


def test_the_report_has_a_row_for_each_call_and_leaves_no_data(tmp_path):
    options = ("--grains", 300, "--namespaces", 4, "--calls", 20, "--scratch", tmp_path, "--json")
    report = run_here("bench", "embedded", *options).json()
    rows = {timing["name"]: timing for timing in report["timings"]}
    assert {"add", "batch add", "get", "keyword recall", "vector recall", "hybrid recall"} < set(
        rows
    )
    assert (rows["get"]["calls"], rows["batch add"]["calls"]) == (20, 4)
    assert report["disk_bytes_per_grain"] > 100
    assert list(tmp_path.iterdir()) == []


def test_a_wrong_answer_stops_the_run():
    with pytest.raises(Error, match="squares: call 3 gave a wrong answer"):
        measure("squares", [0, 1, 2], lambda n: n, lambda n, answer: answer == n * n)
