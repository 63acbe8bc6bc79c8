"""`bench fleet` at a tiny size. Nothing here depends on how fast the machine is."""

import pytest

from grainmesh.client import Actions
from tests.support.processes import run_here

TINY = ("bench", "fleet", "--rounds=3", "--small=10", "--factor=3")


def test_each_part_is_set_against_its_target():
    figures = {figure["name"]: figure for figure in run_here(*TINY, "--json").json()["figures"]}
    targets = [figure["under"] for figure in figures.values() if "under" in figure]
    assert targets == [2] * 4 + [1.5] * 3
    add, vote, rise = (
        figures[f"cluster: {name}"]["value"]
        for name in ("add, p50", "vote, p50", "vote against an add")
    )
    assert rise == vote / add


@pytest.mark.parametrize(
    ("part", "method", "wrong"),
    [
        ("embedded", "move", lambda self, action, status: action),
        ("lookup", "explain", lambda self, **wanted: None),
    ],
)
def test_a_wrong_answer_ends_it(monkeypatch, part, method, wrong):
    monkeypatch.setattr(Actions, method, wrong)
    assert "gave a wrong answer" in run_here(*TINY, "--part", part).refusal()
