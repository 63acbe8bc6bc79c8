import pytest

from grainmesh import Error
from grainmesh_bench.peers.targets import rows_named
from grainmesh_bench.timing import measure
from tests.support.processes import run_here


def test_the_report_has_a_row_for_each_call_and_leaves_no_data(tmp_path):
    sizes = ("--grains", 300, "--namespaces", 4, "--calls", 20, "--rounds", 1, "--seconds", 30)
    report = run_here("bench", "embedded", *sizes, "--scratch", tmp_path, "--json").json()
    rows = {row["name"]: row for row in report["rows"]}
    assert list(rows) == rows_named("embedded")
    assert not any(row["peers"] or row["ratio"] for row in rows.values())
    calls = {name: row["ours"]["calls"] for name, row in rows.items()}
    assert (calls["embedded.get.warm"], calls["embedded.batch.text"]) == (20, 4)
    assert rows["embedded.disk"]["ours"]["value"] > 100
    assert list(tmp_path.iterdir()) == []


def test_a_wrong_answer_stops_the_run():
    with pytest.raises(Error, match="squares: call 3 gave a wrong answer"):
        measure("squares", [0, 1, 2], lambda n: n, lambda n, answer: answer == n * n)
