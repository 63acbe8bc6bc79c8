"""`bench peers` at tiny sizes, with real peers. The first run installs them."""

import psutil
import pytest

from grainmesh_bench.peers import postgres
from grainmesh_bench.peers.targets import rows_named
from tests.support.processes import run_here

TINY = ("--grains=60", "--namespaces=2", "--calls=10", "--rounds=1")


@pytest.fixture
def compare():
    def compare(*options, seconds=0.05):
        report = run_here("bench", "peers", *TINY, "--seconds", seconds, "--json", *options).json()
        for row in report["rows"]:
            assert all(f["value"] > 0 < f["calls"] for f in (row["ours"], *row["peers"].values()))
        return {row["name"]: row for row in report["rows"]}

    before = set(psutil.Process().children(recursive=True))
    yield compare
    assert set(psutil.Process().children(recursive=True)) <= before


def peers_by_row(rows):
    return {name: set(row["peers"]) for name, row in rows.items()}


def test_areev_and_engrava_answer_every_embedded_row_with_a_target(compare):
    rows = compare("--only=embedded", "--peer=areev", "--peer=engrava")
    assert list(rows) == rows_named("embedded")
    for row in rows.values():
        if row["target"]:
            assert set(row["peers"]) == {"areev", "engrava"}
            assert row["met"] == (row["ratio"] >= row["target"])


def test_a_slow_load_is_cut_short_and_a_peer_left_out_is_explained(compare):
    rows = compare(
        "--only=embedded.keyword.p50", "--only=embedded.hybrid.p50", "--peer=mem0", seconds=1e-6
    )
    keyword, hybrid = rows.values()
    assert (keyword["peers"], keyword["met"]) == ({}, None)
    assert keyword["notes"][0].startswith("mem0: left out")
    assert (hybrid["ours"]["setting"], hybrid["peers"]["mem0"]["setting"]) == ("", "loaded with 30")
    assert hybrid["peers"]["mem0"]["calls"] == 1


def test_the_cluster_beside_etcd_and_postgres(compare):
    rows = compare("--only=cluster")
    on_postgres = rows.pop("cluster.concurrent.postgres")
    assert peers_by_row(rows) == {"cluster.concurrent.etcd": {"etcd"}, "cluster.single": {"etcd"}}
    assert rows["cluster.concurrent.etcd"]["ours"]["calls"] >= 64
    if postgres.programs() is None:
        assert "not installed" in on_postgres["notes"][0]
        pytest.skip("PostgreSQL is not installed, so Areev was not run on it")
    assert on_postgres["peers"]["areev-postgres"]["setting"].startswith("writers: ")


def test_stubs_beside_the_echo_server(compare):
    assert peers_by_row(compare("--only=unary")) == {row: {"echo"} for row in rows_named("unary")}


def test_ingest_beside_the_bare_model(compare):
    (row,) = compare("--only=embedder.embedded").values()
    assert row["ours"]["calls"] == row["peers"]["model"]["calls"] == 60


def test_an_unknown_row_is_refused_with_the_choices():
    result = run_here("bench", "peers", "--only=unary.ge")
    assert result.code == 2
    assert "unary.get.single" in result.err
