import json

from click.testing import CliRunner

from grainmesh_bench.telemetry.commands import telemetry
from grainmesh_bench.telemetry.suite import median_interval


def test_both_sides_are_measured_and_one_really_exports(tmp_path):
    options = ["--target=embedded", "--rounds=2", "--round-seconds=0.05", f"--scratch={tmp_path}"]
    result = CliRunner().invoke(telemetry, [*options, "--json"], catch_exceptions=False)
    figures = {f["name"]: f["value"] for f in json.loads(result.stdout)["figures"]}
    assert figures["embedded: get, without telemetry"] > 0
    assert "embedded: add, throughput lost" in figures
    assert figures["embedded: exports of metrics that arrived"] >= 1
    assert list(tmp_path.iterdir()) == []


def test_the_interval_of_a_median_has_the_ranks_of_the_sign_test():
    for count, ranks in {6: (1, 6), 12: (3, 10), 20: (6, 15), 100: (40, 61)}.items():
        assert median_interval(range(count, 0, -1)) == ranks
