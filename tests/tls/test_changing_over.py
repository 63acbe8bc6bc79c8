"""A cluster that has run in plaintext takes up mutual TLS."""

import grainmesh
from tests.support.cluster_load import note
from tests.support.processes import run
from tests.support.running_cluster import running_cluster


def test_recovery_brings_a_plain_cluster_under_tls_with_its_data(tmp_path, secrets):
    folder, shape = tmp_path / "cluster", ["--cells=1", "--replicas=2", "--embedder=none"]
    with running_cluster(folder, *shape) as up, grainmesh.connect(up.address) as db:
        kept, forgotten = note(db, "from before"), note(db, "a mistake")
    # With only a token, the launcher makes the cluster's certificate itself.
    tokens = ["--admin-token-file", secrets.token_file]
    said = run("cluster", "up", "--data", folder, "--port=0", *tokens).refusal()
    assert "has run without --cluster-tls" in said and "cluster recover" in said
    assert "Warning" not in up.command("recover", "--cell=0").ok()
    with running_cluster(folder, *tokens) as up, grainmesh.connect(up.address, secrets.token) as db:
        assert [replica["state"] for replica in up.cells()[0]["replicas"]] == ["serving"] * 2
        db.forget(forgotten)
        db.purge()
        assert [grain.hash for grain in db.scan()] == [kept]
