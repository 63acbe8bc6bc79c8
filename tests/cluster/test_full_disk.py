"""A nearly full disk under one replica of a cell, and under all of them."""

import pytest

import grainmesh
from grainmesh_router.admin import balancing
from grainmesh_router.admin.status import cluster_status
from tests.support.cluster_load import assert_sound, note
from tests.support.disks import FULL, NEARLY_FULL, reported_disk
from tests.support.hosted_cluster import hosted_cluster, succeeds
from tests.support.nodes import wait_until


def test_a_cell_stops_growing_with_any_of_its_replicas(tmp_path):
    with reported_disk(tmp_path) as disk, hosted_cluster(tmp_path) as cluster:
        db, ours, theirs = cluster.connect(), cluster.namespace_in(1), cluster.namespace_in(0)
        kept, *doomed = (note(db, f"tea {n}", ours) for n in range(3))

        def problems(cell):
            return [r.problem for r in cluster_status(cluster.cells).cells[cell].replicas]

        disk.leave(NEARLY_FULL, cluster.config((1, 2)).data)
        wait_until(lambda: all(cluster.node((1, n)).database.room.elsewhere for n in range(2)))
        for client in (db, *(cluster.connect((1, n)) for n in range(3))):
            with pytest.raises(grainmesh.Unavailable, match="replica r2 of cell 1 is nearly full"):
                note(client, "refused", ours)
        assert "nearly full" in problems(1)[2]
        db.forget(doomed[0], namespace=ours)
        moving = note(db, "another cell goes on", theirs)

        # No slot moves in, and none is fenced meanwhile.
        balancing.rebalance(cluster.cells, {0: True})
        wait_until(lambda: "replica r2 of cell 1" in problems(1)[0])
        assert db.get(moving, namespace=theirs)
        assert cluster.node((1, 0)).machine.cell.arriving.keys == 0

        disk.leave(FULL)
        with pytest.raises(grainmesh.Unavailable, match="only reads go on"):
            db.forget(doomed[1], namespace=ours)
        assert db.get(kept, namespace=ours)
        assert len(db.recall("tea", namespace=ours)) == 2

        disk.clear()
        wait_until(lambda: succeeds(lambda: note(db, "later", ours)))
        cluster.await_whole()
        assert db.count(namespace=ours) == 3

        # A replica that is stopped holds nobody up.
        disk.leave(NEARLY_FULL, cluster.config((1, 2)).data)
        wait_until(lambda: all(cluster.node((1, n)).database.room.elsewhere for n in range(2)))
        cluster.stop((1, 2))
        wait_until(lambda: succeeds(lambda: note(db, "without it", ours)))
        disk.clear()
        cluster.start((1, 2))
        cluster.await_whole()
        assert_sound(cluster.cells)
