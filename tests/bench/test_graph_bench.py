"""`grainmesh bench graph`, at its smallest. It checks every answer that it times."""

from tests.support.processes import run_here


def test_every_question_is_answered_and_compared():
    sizes = ("--small", 1000, "--factor", 2, "--calls", 2)
    figures = run_here("bench", "graph", *sizes, "--json").json()["figures"]
    assert "two hops out: large to small" in [figure["name"] for figure in figures]
    assert all(figure["value"] > 0 for figure in figures)
