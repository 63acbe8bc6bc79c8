"""What a cell does with its log: retries, trimming, feature versions and refusals."""

import shutil
from contextlib import closing

import pytest

import grainmesh
from grainmesh_api.errors import Overloaded
from grainmesh_consensus.etcd import entries, trimming
from grainmesh_consensus.etcd.client import Etcd, Trimmed
from grainmesh_consensus.etcd.reader import LOG_KEY
from grainmesh_node import clock
from grainmesh_node.cell import duties
from grainmesh_node.cell import replica as replicas
from grainmesh_node.state import cell_operations, commands
from tests.support.cluster_load import assert_sound, noise, note
from tests.support.hosted_cluster import empty_log, etcd_of, hosted_cluster, kill_members
from tests.support.nodes import outdate, wait_until

R0, R1, R2 = (0, 0), (0, 1), (0, 2)


def fatal(replica):
    assert replica.ended.wait(60)
    return str(replica.fatal)


def await_polls(replica, count=3):
    """Waits until the replica has acted on fresh answers from its peers."""
    for _ in range(count):
        before = replica.peers.answers
        wait_until(lambda before=before: replica.peers.answers is not before)


def test_an_append_whose_fate_is_unknown_applies_once(cluster, monkeypatch):
    name, txn, puts = cluster.namespace_in(0), Etcd.txn, []

    def unanswered(self, request, *args):
        reply = txn(self, request, *args)
        if request.success[0].request_put.key == LOG_KEY:
            puts.append(None)
            if len(puts) == 1:  # the client is sent elsewhere, and the entry is logged again
                raise grainmesh.Unavailable("the reply was lost", reason="ERR_UNREACHABLE")
        return reply

    monkeypatch.setattr(Etcd, "txn", unanswered)
    db = cluster.connect()
    added = note(db, "once", name)
    assert len(puts) >= 2
    assert [grain.hash for grain in db.scan(namespace=name)] == [added]
    assert_sound(cluster.cells)


def test_only_local_reads_work_without_a_quorum(cluster):
    name, db = cluster.namespace_in(0), cluster.connect(R0, timeout=1)
    added = note(cluster.connect(R0), "kept", name)
    assert_sound(cluster.cells)
    kill_members(R1, R2)
    for client in (db, cluster.connect(timeout=1)):
        with pytest.raises(grainmesh.Unavailable):
            client.get(added, namespace=name)
    for client in (cluster.connect(R0), cluster.connect()):
        assert client.get(added, namespace=name, consistency="local").hash == added


def test_the_log_is_trimmed_only_to_what_a_majority_has_stored(tmp_path):
    with hosted_cluster(tmp_path, log_window_bytes=0) as cluster:
        name, db = cluster.namespace_in(0), cluster.connect(R0)
        cluster.stop(R1, R2)
        await_polls(cluster.replicas[R0], 2)
        reader = cluster.node(R0).log._reader
        before = reader.head()
        for number in range(5):
            note(db, f"only on one disk {number}", name)
        await_polls(cluster.replicas[R0])
        assert len(list(reader.pages(before, reader.head()))) >= 5

        def is_trimmed():
            try:
                list(reader.pages(before, reader.head()))
            except Trimmed:
                return True

        cluster.start(R1)
        wait_until(is_trimmed)
        assert cluster.connect(R1).count(namespace=name) == 5
        assert cluster.replicas[R1].status().restores == 0


def test_appends_are_refused_while_trimming_stalls_and_resume_after(cluster, monkeypatch):
    name, db = cluster.namespace_in(0), cluster.connect(R0)
    cluster.stop(R1, R2)
    await_polls(cluster.replicas[R0], 2)
    grains = [{"grain_type": "event", "fields": {"content": noise(900_000 + n)}} for n in range(9)]
    db.add_batch(grains, namespace=name)
    monkeypatch.setattr(duties, "FULL_BYTES", 4_000_000)
    monkeypatch.setattr(trimming, "CROWDED_BYTES", 3_000_000)
    log = cluster.node(R0).log
    wait_until(lambda: log.full)
    with pytest.raises(Overloaded, match="log is full"):
        note(cluster.connect(R0, timeout=1), "refused", name)
    assert db.count(namespace=name) == 9
    cluster.start(R1)
    wait_until(lambda: not log.full)
    note(db, "taken", name)


def test_a_cell_with_older_rules_is_neither_followed_nor_joined(cluster, monkeypatch):
    cluster.stop(R1, R2)
    outdate(cluster.config(R1).data)
    assert "run `grainmesh cluster recover`" in fatal(cluster.start(R1))
    monkeypatch.setattr(cell_operations, "OLDEST_FEATURE", replicas.SUPPORTED_FEATURE + 1)
    shutil.rmtree(cluster.config(R2).data)
    assert "run `grainmesh cluster recover`" in fatal(cluster.start(R2))


def test_the_feature_version_rises_only_when_every_replica_has_it(cluster, monkeypatch):
    cluster.stop(R2, (1, 0), (1, 1), (1, 2))
    await_polls(cluster.replicas[R0], 2)
    await_polls(cluster.replicas[R1], 2)
    later = replicas.SUPPORTED_FEATURE + 1
    with monkeypatch.context() as upgraded:
        upgraded.setattr(cell_operations, "SUPPORTED_FEATURE", later)
        upgraded.setattr(replicas, "SUPPORTED_FEATURE", later)
        await_polls(cluster.replicas[R0])
        assert cluster.replicas[R0].status().feature == later - 1
        cluster.start(R2)
        wait_until(lambda: all(r.status().feature == later for r in cluster.replicas.values()))
        cluster.stop(R0, R1, R2)
    assert "upgrade this node" in fatal(cluster.start(R2))


def test_an_entry_of_a_newer_format_stops_the_replica(cluster):
    with closing(etcd_of(0)) as etcd:
        etcd.put(LOG_KEY, bytes([entries.FORMAT + 1]))
    assert "upgrade this node" in fatal(cluster.replicas[R0])


def test_staged_parts_survive_a_restart_and_travel_in_a_checkpoint(tmp_path):
    token = bytes.fromhex(noise(200_000))
    batch = [commands.pack(commands.Mark(token), "", 0)]
    *early, last = entries.cut(bytes(entries.BATCH_ID_BYTES), batch)
    with hosted_cluster(tmp_path) as cluster, closing(etcd_of(0)) as etcd:
        for part in early:
            etcd.put(LOG_KEY, part)
        for key in (R0, R1):
            cluster.node(key).log.barrier()
        cluster.stop(R1, R2)
        shutil.rmtree(cluster.config(R2).data)
        etcd.compact(etcd.get(LOG_KEY).mod_revision)
        cluster.start(R1), cluster.start(R2)
        cluster.await_whole()
        assert cluster.replicas[R2].status().restores == 1
        etcd.put(LOG_KEY, last)
        for key in (R0, R1, R2):
            cluster.node(key).log.barrier()
            assert cluster.node(key).machine.cell.mark == token


def test_a_node_refuses_what_is_not_its_own(cluster, tmp_path):
    cluster.stop(R0, (1, 0))
    with grainmesh.open(tmp_path / "embedded", embedder="none") as db:
        note(db, "alone")
    for changes, refusal in [
        ({"data": cluster.config((1, 0)).data}, "belongs to cell 1"),
        ({"data": tmp_path / "new", "cell": 1}, "belongs to cell 0"),
        ({"data": tmp_path / "other", "cluster": "other"}, "in cell 0 of cluster other"),
        ({"data": tmp_path / "embedded"}, "cluster adopt"),
    ]:
        assert refusal in fatal(cluster.start(R0, **changes))
        cluster.stop(R0)
    with pytest.raises(grainmesh.InvalidArgument, match="belongs to a replica"):
        grainmesh.open(cluster.config(R0).data, embedder="none")


def test_a_log_that_was_founded_again_is_refused(cluster, tmp_path):
    cluster.stop(R0, R1, R2)
    empty_log(0)
    assert "cluster recover" in fatal(cluster.start(R0))
    cluster.stop(R0)
    cluster.start(R1, data=tmp_path / "new")
    cluster.node(R1)
    assert "founded again" in fatal(cluster.start(R0))


def test_a_replica_without_peers_does_not_propose_a_wild_jump_of_its_clock(cluster, monkeypatch):
    peers, wall_ms = cluster.replicas[R0].peers, clock.wall_ms
    monkeypatch.setattr(peers, "_read_directory", dict)
    cluster.replicas[R0].running.duties.close()
    monkeypatch.setattr(clock, "wall_ms", lambda: wall_ms() + 2 * clock.MAX_JUMP_MS)
    peers.poll()
    assert peers.now_ms() < wall_ms() + clock.MAX_JUMP_MS
