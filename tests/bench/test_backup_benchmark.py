"""`bench backup` at a tiny size. It fails by itself if a command gives the wrong count."""

from tests.support.processes import run_here


def test_each_command_is_timed():
    tiny = ("--grains=20", "--factor=1", "--vectors", "--no-cluster", "--json")
    figures = run_here("bench", "backup", *tiny).json()["figures"]
    seconds = [figure["value"] for figure in figures if figure["unit"] == "s"]
    assert len(seconds) == 6
    assert min(seconds) > 0
