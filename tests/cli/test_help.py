"""What the command says to someone who does not know it yet."""

import pytest

from tests.support.processes import run_here


@pytest.mark.parametrize("group", ["", "cluster", "remember", "action", "decay", "entity"])
def test_no_summary_is_cut_short(group):
    lines = run_here(*group.split(), "--help", env={"COLUMNS": "80"}).ok().splitlines()
    assert [line for line in lines[1:] if line.endswith("...")] == []


@pytest.mark.parametrize(("typed", "meant"), [("recal", "recall"), ("bnch", "bench")])
def test_a_mistyped_command_gets_a_suggestion(typed, meant):
    assert repr(meant) in run_here(typed).refusal()


def test_a_missing_argument_points_to_the_help():
    said = run_here("ballot", "vote", "x").refusal()
    assert "Choose from: yes, no. See `grainmesh ballot vote --help`." in said
