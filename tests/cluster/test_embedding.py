import pytest

import grainmesh
from grainmesh_node.cell.peers import chosen_for
from tests.support.cluster_load import assert_sound, note
from tests.support.embedding_server import embedding_server
from tests.support.hosted_cluster import hosted_cluster
from tests.support.nodes import wait_until


@pytest.fixture
def endpoint():
    with embedding_server(16) as server:
        yield server


@pytest.fixture
def cluster(endpoint, tmp_path):
    with hosted_cluster(tmp_path, endpoint.source) as hosted:
        wait_until(lambda: all(len(r.peers.embedders()) == 3 for r in hosted.replicas.values()))
        endpoint.texts.clear()
        yield hosted


def embedder_of(cell, name):
    return cell, int(chosen_for(name, ["r0", "r1", "r2"])[1:])


def test_a_vector_is_computed_once_and_every_replica_has_it(cluster, endpoint):
    db, names = cluster.connect(), [f"team-{number}" for number in range(8)]
    for name in names:
        note(db, f"of {name}", name)
    for name in names:
        db.flush(namespace=name)
    assert len(endpoint.texts) == len(set(endpoint.texts)) == 8
    assert_sound(cluster.cells)


def test_another_replica_takes_over(cluster):
    db, name = cluster.connect(), cluster.namespace_in(1)
    cluster.stop(embedder_of(1, name))
    added = note(db, "green tea", name)
    db.flush(namespace=name, timeout=60)
    assert db.recall("tea", mode="vector", namespace=name)[0].grain.hash == added


def test_an_election_neither_fails_a_flush_nor_wastes_vectors(cluster, endpoint, monkeypatch):
    name = cluster.namespace_in(0)
    backlog, db = cluster.node(embedder_of(0, name))._backlog, cluster.connect(embedder_of(0, name))
    submit, refusals = backlog._submit, iter(range(3))

    def during_an_election(vectors, namespace):
        if next(refusals, None) is not None:
            raise grainmesh.Unavailable("no leader", reason="ERR_NO_QUORUM")
        return submit(vectors, namespace)

    monkeypatch.setattr(backlog, "_submit", during_an_election)
    note(db, "tea", name)
    db.flush(namespace=name)
    assert len(endpoint.texts) == 1


def test_a_flush_through_a_router_reports_a_failing_embedder(cluster, endpoint):
    db = cluster.connect()
    endpoint.fail()
    note(db, "tea")
    with pytest.raises(grainmesh.Unavailable, match="vectors cannot be computed"):
        db.flush(timeout=60)
