"""Backups of a cluster that is busy, and restores into one."""

import shutil
import threading
from contextlib import suppress

import pytest

import grainmesh
from grainmesh import Quota, Unauthenticated
from grainmesh_node.backup import pages, reading
from grainmesh_node.rpc.cell_client import CellClient
from grainmesh_node.state import commands
from grainmesh_node.storage import keys
from grainmesh_node.storage.records import Model
from grainmesh_router.admin import adoption, balancing
from grainmesh_router.backup.archive import Archive
from grainmesh_router.standalone import serve
from tests.support.backups import ANN, backup, furnish, last_error, observed, restore
from tests.support.certificates import Secrets
from tests.support.cluster_load import assert_sound, changes, note, under_load
from tests.support.guarded import guarded_cluster
from tests.support.hosted_cluster import hosted_cluster
from tests.support.nodes import wait_until
from tests.support.processes import run_here
from tests.support.running_cluster import running_cluster

OLD_ADMIN = "o" * 40


def test_a_backup_under_load_with_a_move_and_a_lost_replica_restores_anywhere(
    tmp_path, monkeypatch
):
    saved, pieces, once = tmp_path / "saved", reading.pieces, threading.Lock()
    monkeypatch.setattr(pages, "PAGE_BYTES", 2000)
    with hosted_cluster(tmp_path / "old") as cluster:
        db = cluster.connect()
        quiet = [cluster.namespace_in(cell, stem) for cell in range(2) for stem in "ab"]
        busy = [cluster.namespace_in(cell, "busy") for cell in range(2)]
        furnished = {name: furnish(db, name) for name in quiet}
        seen = {name: observed(db, name, furnished[name]) for name in quiet}
        stopping = []

        def troubled(snapshot, request):
            """In the middle of a slot of cell 1, all its slots leave and the sender stops."""
            stream, has_finished_one = pieces(snapshot, request), False
            yield (first := next(stream))
            for piece in stream:
                yield piece
                if first.origin.cell and has_finished_one and once.acquire(blocking=False):
                    balancing.rebalance(cluster.cells, {1: True})
                    balancing.await_moves(cluster.cells, lambda *_: None)
                    await_more()
                    [key] = [
                        k
                        for k in cluster.replicas
                        if cluster.node(k).database.cache is snapshot.cache
                    ]
                    node = cluster.node(key)
                    stopping.append(threading.Thread(target=node.close))
                    stopping[0].start()
                    wait_until(lambda node=node: node._closing)
                has_finished_one = has_finished_one or bool(piece.finished_slots)

        monkeypatch.setattr(reading, "pieces", troubled)
        with under_load(db, busy) as await_more:
            acknowledged = {name: db.count(namespace=name) for name in busy}
            backup(saved, "--server", cluster.address).ok()
        stopping[0].join()
        monkeypatch.setattr(reading, "pieces", pieces)
        history = {n: changes(db, db.count(namespace=n), namespace=n) for n in busy}

    assert sorted(part.cell for part in Archive(saved).manifest.parts) == [0, 0, 1]
    run_here("check-backup", saved).ok()

    def check(db):
        assert {name: observed(db, name, furnished[name]) for name in quiet} == seen
        for name in busy:
            count = db.count(namespace=name)
            assert count >= acknowledged[name] > 0
            restored = [(c.hash, c.cursor) for c in changes(db, count, namespace=name)]
            assert restored == [(c.hash, c.cursor) for c in history[name][:count]]

    restore(saved, "--data", tmp_path / "embedded").ok()
    run_here("verify", "--data", tmp_path / "embedded").ok()
    with grainmesh.open(tmp_path / "embedded", embedder="none") as db:
        check(db)
    with running_cluster(tmp_path / "new", "--cells=3", "--replicas=1", "--embedder=none") as new:
        report = restore(saved, "--data", new.folder).json()
        findings = run_here("verify", "--data", new.folder, "--json").json()
        assert len(findings) == 3
        with grainmesh.connect(new.address) as db:
            check(db)
        assert backup(tmp_path / "again", "--data", new.folder).json()["grains"] == report["grains"]


def test_an_interrupted_restore_goes_on_and_nothing_else_gets_in(sample, tmp_path, monkeypatch):
    saved, export, propose, fills = sample.saved, tmp_path / "export", CellClient.propose, []
    with grainmesh.open(shutil.copytree(sample.store, tmp_path / "store"), embedder="none") as db:
        for name, (first, _, _) in sample.furnished.items():
            db.forget(first, namespace=name)
    backup(export, "--data", tmp_path / "store", "--tombstones-only").ok()

    def interrupted(client, operation, *rest):
        if isinstance(operation, commands.Fill):
            if any(keys.suffix_of(key) == keys.STATE for fill in fills for key in fill.writes):
                raise KeyboardInterrupt
            fills.append(operation)
        return propose(client, operation, *rest)

    with hosted_cluster(tmp_path / "cluster") as cluster:
        there, db = ("--server", cluster.address), cluster.connect()
        assert "ask a router" in backup(tmp_path / "no", "--server", cluster.nodes[0]).refusal()
        with monkeypatch.context() as patch:
            patch.setattr(adoption, "PAGE_BYTES", 2000)
            patch.setattr(CellClient, "propose", interrupted)
            assert "interrupted" in last_error(restore(saved, "--tombstones", export, *there))
        assert len(db.namespaces()) == 1
        assert "restore has not finished" in backup(tmp_path / "no", *there).refusal()
        assert "run that one again" in last_error(restore(saved, *there))

        assert restore(saved, "--tombstones", export, *there).json()["grains"] == 50
        assert [n.grains + n.superseded for n in db.namespaces()] == [25, 25]
        assert restore(saved, "--tombstones", export, *there).json()["was_there"]
        assert "was restored from" in last_error(restore(saved, *there))
        assert_sound(cluster.cells)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A backup of a store with tokens, and an export from after one more came and one went."""
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "token").write_text(OLD_ADMIN)
    with (
        serve(folder / "store", port=0, embedder="none", admin_token=OLD_ADMIN) as address,
        grainmesh.connect(address, OLD_ADMIN) as db,
    ):
        there = ("--server", address, "--token-file", folder / "token")
        note(db, "kept")
        tokens = {
            n: db.tokens.create(ANN, "read", all_namespaces=True) for n in ("kept", "revoked")
        }
        db.quotas.set(Quota(grains=7), namespace="default")
        backup(folder / "saved", *there).ok()
        db.tokens.revoke(tokens["revoked"])
        tokens["later"] = db.tokens.create(ANN, "read", all_namespaces=True)
        backup(folder / "export", *there, "--tombstones-only").ok()
        assert "needs a token" in backup(folder / "no", "--server", address).refusal()
        return (
            folder,
            {n: t.secret for n, t in tokens.items()} | {"admin": OLD_ADMIN},
            db.quotas.list(),
        )


def let_in(address, secrets, **trust):
    def can_read(secret):
        with grainmesh.connect(address, secret, **trust) as db, suppress(Unauthenticated):
            return db.count() == 1

    return {name for name, secret in secrets.items() if can_read(secret)}


@pytest.mark.parametrize(
    ("options", "admin", "wanted"),
    [
        ((), None, {"kept", "revoked", "admin"}),
        (("--tombstones", "export"), "n" * 40, {"kept", "later"}),
        (("--no-tokens",), "n" * 40, set()),
    ],
)
def test_tokens_in_a_restored_folder(guarded, tmp_path, monkeypatch, options, admin, wanted):
    folder, secrets, _ = guarded
    monkeypatch.chdir(folder)
    restore("saved", *options, "--data", tmp_path).ok()
    with serve(tmp_path, port=0, embedder="none", admin_token=admin) as address:
        assert let_in(address, secrets | {"nobody": None}) == wanted
    stored = b"".join(
        path.read_bytes() for path in folder.glob("*/*") if path.parent.name != "store"
    )
    assert not any(secret.encode() in stored for secret in secrets.values())


def test_a_cluster_keeps_its_own_admin_and_gains_the_tokens_not_revoked(guarded, tmp_path):
    folder, secrets, quotas = guarded
    own = Secrets.made_in(tmp_path / "secrets")
    with guarded_cluster(tmp_path, own) as cluster, cluster.door() as door:
        there = ("--server", cluster.address, *own.client_options)
        restoring = (folder / "saved", "--tombstones", folder / "export", *there)
        assert "--cluster-tls" in last_error(restore(*restoring))
        assert restore(*restoring, "--cluster-tls", own.cluster_tls).json()["tokens"] == 2
        everyone = secrets | {"own": own.token}
        assert let_in(cluster.address, everyone, ca=own.ca) == {"kept", "later", "own"}
        assert door.admin.quotas.list() == quotas != []
        assert backup(tmp_path / "again", *there).json()["grains"] == 1


def test_a_cluster_that_does_not_fit_is_left_as_it_is(guarded, sample, tmp_path):
    with hosted_cluster(tmp_path) as cluster:
        there, db = ("--server", cluster.address), cluster.connect()
        cluster.cells.refresh()
        catalog = cluster.cells.catalog
        assert "open to all" in last_error(restore(guarded[0] / "saved", *there))
        cluster.cells.client(0).propose(commands.SetModel(None, Model(b"id", "other", "x", 3)))
        refusal = last_error(restore(sample.saved, *there))
        assert "start the new cluster with --embedder none" in refusal
        note(db, "theirs", name := cluster.namespace_in(1))
        assert f"such as {name!r}" in last_error(restore(sample.saved, *there))
        cluster.cells.refresh()
        assert cluster.cells.catalog == catalog
        assert db.count() == 0
