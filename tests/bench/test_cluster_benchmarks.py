from tests.support.processes import run


def test_failover_times_each_round():
    report = run("bench", "failover", "--rounds", 2, "--json").json()
    assert len(report["rounds_s"]) == 2
    # No write can be acknowledged before the survivors have missed their leader.
    assert 0.2 < min(report["rounds_s"]) <= report["median_s"] <= max(report["rounds_s"])


def test_ingest_goes_on_with_a_replica_down():
    whole, degraded = run("bench", "ingest", "--seconds", 10, "--json").json()["halves"]
    assert (len(whole["members"]), len(degraded["members"])) == (3, 2)
    for half in (whole, degraded):
        assert half["grains"] > 0
        assert all(0 < m["database_bytes"] < m["resident_bytes"] for m in half["members"].values())
