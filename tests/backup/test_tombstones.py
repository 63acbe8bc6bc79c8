"""An old backup, restored with a later export of tombstones."""

import time

import pytest

import grainmesh
from grainmesh_node.state.machine import Machine
from grainmesh_router.backup.archive import Archive
from tests.support.backups import ANN, BOB, backup, contents, last_error, restore
from tests.support.byte_scan import Scanner
from tests.support.clocks import timed
from tests.support.cluster_load import assert_sound, note
from tests.support.grains import hashes
from tests.support.hosted_cluster import hosted_cluster
from tests.support.processes import run_here

JOHN = "did:key:john-qzerased"
SECRET = "qzerased"
CASCADE = {"invalidation_policy": {"mode": "consent_cascade"}}


class Story:
    """Each way of erasing, between a backup and an export. All that goes has SECRET in it."""

    def __init__(self, folder):
        self.store, self.saved, self.export = (folder / n for n in ("store", "saved", "export"))
        self.now_ms = int(time.time() * 1000) - 60_000
        with timed(self.store, self.now_ms) as store:
            self._before(store.db)
        backup(self.saved, "--data", self.store).ok()
        with timed(self.store, self.now_ms) as store:
            self._after(store)
        backup(self.export, "--data", self.store, "--tombstones-only").ok()

    def _before(self, db):
        ann = db.acting_as(ANN)
        self.kept = note(ann, "kept")
        self.forgotten = note(db, f"{SECRET} forgotten", vector=[1, 2])
        self.blob = db.get(self.forgotten).blob
        self.oldest = note(db, "version 1")
        self.middle = db.supersede(self.oldest, {"content": f"{SECRET} version 2"})
        self.newest = db.supersede(self.middle, {"content": "version 3"})
        self.held = db.add("event", {"content": SECRET, "invalidation_policy": {"mode": "hold"}})

        self.by_john = note(db.acting_as(JOHN), "written by him, about nobody")
        db.add("belief", {"subject": JOHN, "relation": "likes", "object": "tea"})
        note(db.acting_as(JOHN), "nothing but his name goes here", "only-an-actor")

        self.consent = db.consents.grant("did:key:mia", "did:key:bot", ["store"])
        db.add(
            "event", {"content": f"{SECRET} cascade", "processing_basis": self.consent} | CASCADE
        )
        self.hidden = db.add("event", {"content": "hidden", "processing_basis": self.consent})

        dropper = db.acting_as(f"did:key:{SECRET}-dropped")
        dropper.ballots.open(SECRET, voters=[ANN, BOB], duration=30, namespace="dropped")
        db.set_expiry({"belief": 3600}, namespace="dropped")
        note(db, f"{SECRET} expired", "expiring")

    def _after(self, store):
        db = store.db
        db.forget(self.forgotten)
        db.forget(self.middle)
        db.acting_as(ANN).lift_hold(self.held, "the case is closed")
        db.forget(self.held)
        db.forget_subject(JOHN, all_namespaces=True)
        db.consents.withdraw(self.consent)
        db.drop_namespace("dropped")
        db.set_expiry({"event": 5}, namespace="expiring")
        store.advance(10, "expiring")
        later = note(db, f"{SECRET} came and went", "later")
        self.later_blob = db.get(later, namespace="later").blob
        db.forget(later, namespace="later")


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    return Story(tmp_path_factory.mktemp("story"))


def check_erased(db, story):
    assert sorted(hashes(db.scan())) == sorted(
        [story.kept, story.newest, story.by_john, story.consent]
    )
    assert hashes(db.history(story.newest)) == [story.oldest, story.newest]
    assert not db.consents.check("did:key:mia", "did:key:bot", "store")
    assert {entry.actor for entry in db.journal.read()} == {"", ANN, None}
    assert [entry.actor for entry in db.journal.read(namespace="only-an-actor")] == [None]
    assert {n.name for n in db.namespaces() if n.grains} == {"default", "only-an-actor"}
    assert list(db.ballots.list(namespace="dropped")) == []
    assert db.get_expiry(namespace="dropped") == {}
    for blob in (story.blob, story.later_blob):
        with pytest.raises(grainmesh.Denied, match="forgotten"):
            db.put_blob(blob)
    for name in ("default", "only-an-actor", "dropped", "expiring", "later"):
        assert db.journal.verify(namespace=name)


def test_without_them_it_all_comes_back(story, tmp_path):
    assert restore(story.saved, "--data", tmp_path).json()["erased"] == 0
    with grainmesh.open(tmp_path, embedder="none") as db:
        assert {story.forgotten, story.hidden, story.held} <= set(hashes(db.scan()))
    assert Scanner(SECRET.encode()).scan(tmp_path)


def test_nothing_erased_is_in_a_restored_folder(story, tmp_path):
    report = restore(story.saved, "--tombstones", story.export, "--data", tmp_path).json()
    assert (report["erased"], report["uncovered"]) == (7, 0)
    assert Scanner(SECRET.encode()).scan(tmp_path) == {}
    assert Scanner(b"about nobody").scan(tmp_path)
    with grainmesh.open(tmp_path, embedder="none") as db:
        check_erased(db, story)
    run_here("verify", "--data", tmp_path).ok()


def test_nothing_erased_ever_reaches_a_cluster(story, tmp_path, monkeypatch):
    logged, apply = [], Machine.apply

    def noting(machine, index, entry, *notes):
        logged.extend(entry if machine.cell else ())
        return apply(machine, index, entry, *notes)

    monkeypatch.setattr(Machine, "apply", noting)
    (scratch := tmp_path / "scratch").mkdir()
    with hosted_cluster(tmp_path / "cluster") as cluster:
        there = ("--server", cluster.address, "--scratch", scratch)
        restore(story.saved, "--tombstones", story.export, *there).ok()
        assert any(b"about nobody" in command for command in logged)
        assert not any(SECRET.encode() in command for command in logged)
        check_erased(cluster.connect(), story)
        assert_sound(cluster.cells)
        backup(tmp_path / "again", "--server", cluster.address, "--tombstones-only").ok()
    assert list(scratch.iterdir()) == []

    # The restored store's own export does as well as the one that it was restored with.
    restore(story.saved, "--tombstones", tmp_path / "again", "--data", tmp_path / "new").ok()
    with grainmesh.open(tmp_path / "new", embedder="none") as db:
        check_erased(db, story)


def test_the_export_has_no_content_and_no_names(story):
    stored = b"".join(
        b"".join(r) for rows, _ in Archive(story.export).pages() for r in rows.items()
    )
    assert bytes.fromhex(story.forgotten) in stored
    for words in (SECRET, "did:key", "kept", "hidden", "version"):
        assert words.encode() not in stored
    assert run_here("check-backup", story.export, "--json").json()["grains"] == 8


def test_what_has_expired_since_needs_no_tombstone(tmp_path):
    with timed(tmp_path / "store", int(time.time() * 1000) - 60_000) as store:
        store.db.set_expiry({"event": 30})
        note(store.db, SECRET)
    assert backup(tmp_path / "saved", "--data", tmp_path / "store").json()["grains"] == 1
    assert restore(tmp_path / "saved", "--data", tmp_path / "new").json()["grains"] == 0
    assert Scanner(SECRET.encode()).scan(tmp_path / "new") == {}


def test_an_export_from_before_the_backup_changes_nothing(story, tmp_path):
    backup(tmp_path / "saved", "--data", story.store).ok()
    restore(tmp_path / "saved", "--tombstones", story.export, "--data", tmp_path / "new").ok()
    with (
        grainmesh.open(tmp_path / "new", embedder="none") as new,
        grainmesh.open(story.store, embedder="none") as old,
    ):
        for name in ("default", "dropped", "later"):
            assert new.journal.head(namespace=name) == old.journal.head(namespace=name)


def test_the_wrong_files_are_refused(story, sample, tmp_path):
    backup(tmp_path / "theirs", "--data", sample.store, "--tombstones-only").ok()
    (new := tmp_path / "new").mkdir()
    for words, source, tombstones in (
        ("of another store", story.saved, tmp_path / "theirs"),
        ("is a backup", story.saved, story.saved),
        ("has only tombstones", story.export, story.export),
        ("no backup", story.saved, tmp_path / "absent"),
    ):
        assert words in last_error(restore(source, "--tombstones", tombstones, "--data", new))
        assert contents(new) == {}


def test_an_earlier_export_of_another_store_is_refused_too(story, sample, tmp_path):
    backup(tmp_path / "theirs", "--data", sample.store).ok()
    done = restore(tmp_path / "theirs", "--tombstones", story.export, "--data", tmp_path / "new")
    assert "of another store" in last_error(done)
