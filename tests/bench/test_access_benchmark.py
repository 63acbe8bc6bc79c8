from tests.support.processes import run_here


def test_it_measures_each_case():
    report = run_here("bench", "access", "--calls", 100, "--tokens", 20, "--json").json()
    assert [figure["value"] > 0 for figure in report["figures"]] == [True] * 6
