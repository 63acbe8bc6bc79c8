"""Replicas that come back: from the log if they can, and from a peer's checkpoint if not."""

import shutil
from contextlib import closing

import pytest

import grainmesh
from grainmesh_consensus.etcd.reader import LOG_KEY
from grainmesh_node.cell import checkpoints
from grainmesh_node.storage.folder import DataFolder
from tests.support.cluster_load import assert_sound, note, under_load
from tests.support.hosted_cluster import etcd_of

R0, R1, R2 = (0, 0), (0, 1), (0, 2)


def trim_all(cluster):
    for key in (R1, R2):
        cluster.node(key).log.barrier()
    with closing(etcd_of(0)) as etcd:
        etcd.compact(etcd.get(LOG_KEY).mod_revision)


@pytest.mark.parametrize("absence", ["short", "long", "wiped"])
def test_a_grain_forgotten_while_a_replica_is_down_is_gone_there_too(cluster, absence):
    name, db = cluster.namespace_in(0), cluster.connect(R1)
    gone, kept = (note(db, f"secret {n}", name, vector=[1, n]) for n in range(2))
    assert len(cluster.connect(R0).recall("secret", namespace=name)) == 2
    cluster.stop(R0)
    db.forget(gone, namespace=name)
    note(db, "later", name)
    if absence != "short":
        trim_all(cluster)
    if absence == "wiped":
        shutil.rmtree(cluster.config(R0).data)
    returned = cluster.start(R0)
    cluster.await_whole()
    assert returned.status().restores == (absence != "short")
    there = cluster.connect(R0)
    assert there.get_many([gone], namespace=name, consistency="local") == [None]
    for query in ({"query": "secret", "mode": "keyword"}, {"vector": [1, 0], "mode": "vector"}):
        assert [hit.grain.hash for hit in there.recall(**query, namespace=name)] == [kept]
    assert_sound(cluster.cells)


def test_writes_go_on_while_a_checkpoint_is_copied(cluster, monkeypatch):
    name, receive = cluster.namespace_in(0), checkpoints.receive
    cluster.stop(R0)
    shutil.rmtree(cluster.config(R0).data)
    trim_all(cluster)
    with under_load(cluster.connect(), [name]) as await_more:

        def slowly(*arguments):
            receive(*arguments)
            await_more()

        monkeypatch.setattr(checkpoints, "receive", slowly)
        cluster.start(R0)
        cluster.await_whole()
    assert cluster.replicas[R0].status().restores == 1
    assert_sound(cluster.cells)


def test_a_damaged_stream_is_refused_and_replaces_nothing(cluster, tmp_path):
    pieces = list(checkpoints.send(cluster.node(R0)))
    at = next(at for at, piece in enumerate(pieces) if piece.data)
    flipped = checkpoints.Piece(file=pieces[at].file, data=pieces[at].data[:-1] + b"\x7f")
    renamed = checkpoints.Piece(file="other", data=pieces[at].data)
    with closing(DataFolder(tmp_path / "target")) as folder:
        folder.rocksdb.mkdir()
        (folder.rocksdb / "old").touch()
        streams = [[*pieces[:at], *one, *pieces[at + 1 :]] for one in ([flipped], [renamed], [])]
        for stream in (*streams, pieces[:-1], []):
            with pytest.raises(grainmesh.Unavailable, match="checksum"):
                checkpoints.receive(folder, stream, lambda: True)
            assert [path.name for path in folder.rocksdb.iterdir()] == ["old"]
        checkpoints.receive(folder, pieces, lambda: True)
        assert (folder.rocksdb / "CURRENT").exists()
