"""`bench primitives` at a tiny size. Nothing here depends on how fast the machine is."""

from grainmesh.client import Primitives
from tests.support.processes import run_here

TINY = ("bench", "primitives", "--rounds=2", "--small=20", "--factor=2")


def test_each_call_is_timed_at_both_sizes():
    figures = {f["name"]: f["value"] for f in run_here(*TINY, "--json").json()["figures"]}
    assert len(figures) == 7 * 3
    rise = figures["feedback: p50 at 40"] / figures["feedback: p50 at 20"]
    assert figures["feedback: rise"] == rise


def test_a_wrong_answer_ends_it(monkeypatch):
    monkeypatch.setattr(Primitives, "resolve", lambda self, name: None)
    assert "gave a wrong answer" in run_here(*TINY).refusal()
