"""`bench cal` at a tiny size. Nothing here depends on how fast the machine is."""

from grainmesh import Client
from tests.support.processes import run_here

TINY = ("bench", "cal", "--rounds=2", "--grains=40")


def test_each_query_is_set_against_its_call():
    figures = {f["name"]: f["value"] for f in run_here(*TINY, "--json").json()["figures"]}
    query, call = (figures[f"served: {n}, p50"] for n in ("CAL keyword search", "keyword recall"))
    assert figures["served: CAL keyword search, against keyword recall"] == query / call


def test_a_wrong_answer_ends_it(monkeypatch):
    monkeypatch.setattr(Client, "query", lambda *_: [])
    result = run_here(*TINY)
    assert result.code
    assert "gave a wrong answer" in result.err
