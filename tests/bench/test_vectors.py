import json

from click.testing import CliRunner

from grainmesh_bench.vectors import vectors


def test_the_report_has_each_phase_and_the_recall_and_leaves_no_data(tmp_path):
    options = ["--vectors", "600", "--queries", "5", "--scratch", str(tmp_path), "--json"]
    report = json.loads(CliRunner().invoke(vectors, options, catch_exceptions=False).stdout)
    searches = {phase["name"]: phase["searches"] for phase in report["phases"]}
    assert searches == {"loading": 2, "building": 1, "built": 5}
    assert (report["vectors"], report["recall_at_10"]) == (600, 1)
    assert list(tmp_path.iterdir()) == []
