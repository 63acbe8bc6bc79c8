import pytest

from grainmesh_bench import trials
from grainmesh_bench.interfaces import suite


@pytest.fixture(autouse=True)
def no_warm_up(monkeypatch):
    monkeypatch.setattr(trials, "_WARM_UP_ROUNDS", 0)


def test_each_call_is_timed_through_each_interface_at_both_sizes(tmp_path):
    figures = list(suite.run(["http", "sdk", "stubs"], 1, 1, tmp_path))
    assert len({figure.name for figure in figures}) == 5 * 3 * 2
    assert all(figure.value > 0 for figure in figures)
    assert sum(figure.under is not None for figure in figures) == 3 * 2


def test_mcp_is_timed_beside_an_empty_handler_on_each_transport(tmp_path):
    figures = list(suite.run(["mcp_http", "mcp_stdio"], 1, 1, tmp_path))
    assert len(figures) == 5 * 3 * 2 and all(figure.value > 0 for figure in figures)
    assert sum(figure.under is not None for figure in figures) == 2 * 3 * 2
