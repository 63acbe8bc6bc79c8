"""Each scale suite at a tiny size. Nothing here depends on how fast the machine is."""

import pytest

from tests.support.processes import run_here


def figures_of(*arguments):
    report = run_here("bench", *arguments, "--json").json()
    figures = {figure["name"]: figure for figure in report["figures"]}
    assert len(figures) == len(report["figures"])
    judged = [figure for figure in figures.values() if "under" in figure]
    assert report["missed"] == [f["name"] for f in judged if f["value"] >= f["under"]]
    return figures


@pytest.fixture
def scratch(tmp_path):
    yield ("--scratch", tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_growth_compares_two_sizes(scratch):
    sizes = ("--small", 200, "--factor", 4, "--calls", 20)
    figures = figures_of("growth", "--shape", "spread", "--shape", "single", *sizes, *scratch)
    for shape in ("spread", "single"):
        assert figures[f"{shape}: ingest, rise of CPU for a grain"]["under"] == 1.3
        assert figures[f"{shape}: peak memory while loading"]["value"] > 20
        assert figures[f"{shape}: start to first recall after SIGKILL"]["under"] == 2
    small, large, rise = (
        figures[f"single: keywords and filter by hash, {name}"]
        for name in ("p50 at 200", "p50 at 800", "rise")
    )
    assert (rise["value"], rise["under"]) == (large["value"] / small["value"], 2)
    assert figures["spread: import of 820, the command's peak memory"]["value"] > 20


def test_growth_refuses_a_size_that_splits_a_group():
    assert "multiple of 20" in run_here("bench", "growth", "--small", 201).refusal()


def test_fairness_times_recall_during_a_real_import(scratch):
    figures = figures_of("fairness", "--grains", 100, "--imported", 2000, "--seconds", 1, *scratch)
    for store in ("server", "embedded"):
        alone, busy = (
            figures[f"{store}: recall {stage}, p99"]["value"]
            for stage in ("alone", "while the import writes")
        )
        assert figures[f"{store}: rise of p99 in the worse stage"]["value"] >= busy / alone


def test_soak_follows_memory_under_load(scratch):
    figures = figures_of("soak", "--grains", 1100, "--seconds", 1, *scratch)
    assert figures["memory at 1 s"]["value"] > 20
    assert "met" in figures["rise after the warm-up"]


def test_scale_out_measures_each_role_and_marks_its_model():
    sizes = ("--grains", 1000, "--calls", 30, "--checkpoint-grains", 100)
    figures = figures_of("scale-out", "--cells", 2, "--settle-ms", 100, *sizes)
    for cells in ("1 cell", "2 cells"):
        *roles, whole = (
            figures[f"{cells}: CPU for a grain in a batch, {role}"]["value"]
            for role in ("node", "etcd", "router", "in all")
        )
        assert whole == pytest.approx(sum(roles))
    assert "met" in figures["rise of CPU for a recall"]
    assert "model, not measured: a grain in a batch, 10 cells" in figures
    assert figures["checkpoint: the receiver's peak memory"]["value"] > 20
