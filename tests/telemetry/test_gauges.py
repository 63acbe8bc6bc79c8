import threading

from grainmesh_api.telemetry import metrics
from grainmesh_node.storage.folder import size_bytes
from grainmesh_node.telemetry import replica_gauges
from grainmesh_node.telemetry.gauges import NodeGauges
from grainmesh_node.text import index as text_index
from grainmesh_node.vectors import index as vector_index
from tests.support.embedding_server import embedding_server
from tests.support.grains import belief
from tests.support.hosted_cluster import hosted_cluster
from tests.support.nodes import opened, wait_until


def value(readings, gauge, *labels):
    (found,) = (v for g, named, v in readings if g is gauge and named[1:] == labels)
    return found


def events(count):
    return [{"grain_type": "event", "fields": {"content": f"word {n}"}} for n in range(count)]


def test_the_lag_of_embedding_and_of_each_index_rises_and_falls(tmp_path, monkeypatch):
    go_on = threading.Event()
    monkeypatch.setattr(text_index.TextIndex, "_is_urgent", lambda self: self._closing)
    monkeypatch.setattr(text_index, "_COMMIT_AFTER_S", 600)
    monkeypatch.setattr(
        vector_index.VectorIndex,
        "_step_points",
        lambda _, lag: 64 * bool(go_on.is_set() and lag.points),
    )
    with embedding_server(8) as model, opened(tmp_path, model.source) as (db, node):
        read = NodeGauges(node).readings
        model.hang()
        db.add_batch(events(3), namespace="before")
        assert value(read(), metrics.EMBEDDING_LAG) == 3
        forgotten, *_ = db.add_batch(events(5), namespace="after")
        assert value(read(), metrics.EMBEDDING_LAG) == 8
        assert value(read(), metrics.INDEX_LAG, "text") == 8
        db.forget(forgotten, namespace="after")
        assert value(read(), metrics.EMBEDDING_LAG) == 7
        model.recover()
        wait_until(lambda: value(read(), metrics.EMBEDDING_LAG) == 0)
        wait_until(lambda: value(read(), metrics.INDEX_LAG, "vector") >= 7)
        go_on.set()
        wait_until(lambda: value(read(), metrics.INDEX_LAG, "vector") == 0)
        node.views.texts.scrub(lambda: None)
        assert value(read(), metrics.INDEX_LAG, "text") == 0


def test_the_log_and_the_disk_grow_with_a_write(tmp_path):
    with opened(tmp_path) as (db, node):
        read = NodeGauges(node).readings
        before = value(read(), metrics.LOG_SIZE)
        db.add("event", {"content": "word " * 20_000})
        assert value(read(), metrics.LOG_SIZE) - before > 100_000
        assert 100_000 < value(read(), metrics.DISK_USED, "log") <= size_bytes(tmp_path)
        assert 0 < value(read(), metrics.DISK_FREE) < value(read(), metrics.DISK_CAPACITY)


def test_a_replica_that_is_held_up_shows_its_lag(tmp_path):
    with hosted_cluster(tmp_path) as hosted:
        replicas = [hosted.replicas[0, number] for number in range(3)]

        def of_each(gauge):
            return [value(replica_gauges.readings(replica), gauge) for replica in replicas]

        wait_until(lambda: sorted(of_each(metrics.IS_LEADER)) == [0, 0, 1])
        go_on = threading.Event()
        hosted.node((0, 2)).machine.observers.append(lambda *_: go_on.wait(120))
        try:
            db = hosted.connect((0, 0))
            for _ in range(5):
                db.add("belief", belief(), namespace=hosted.namespace_in(0))
            wait_until(lambda: of_each(metrics.REPLICA_LAG)[2] >= 5)
            wait_until(lambda: replicas[2].status().state == "behind")
            wait_until(lambda: of_each(metrics.HAS_QUORUM) == [1, 1, 1])
        finally:
            go_on.set()
        wait_until(lambda: of_each(metrics.REPLICA_LAG) == [0, 0, 0])
