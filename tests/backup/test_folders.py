"""Backups of a folder and of a single server, and restores into a folder."""

import json
import os
import signal
import stat
import subprocess
import sys
import threading
from contextlib import closing

import pytest

import grainmesh
from grainmesh_api.channel import Channel
from grainmesh_api.errors import Unavailable
from grainmesh_api.slots import SLOTS
from grainmesh_api.v1.backup_pb2 import ReadBackupRequest
from grainmesh_node.backup import pages, sending
from grainmesh_node.storage import keys, records
from grainmesh_router.backup import archive, places, sources, taking
from grainmesh_router.backup.archive import Archive
from grainmesh_router.standalone import serve
from tests.support.backups import BOB, backup, contents, last_error, observed, restore
from tests.support.clocks import timed
from tests.support.cluster_load import noise, note
from tests.support.embedding_server import embedding_server
from tests.support.nodes import opened, wait_until
from tests.support.processes import run_here

EVERY_SLOT = ReadBackupRequest(slots=range(SLOTS)).SerializeToString()


def all_rows(folder):
    return {key: value for rows, _ in Archive(folder).pages() for key, value in rows.items()}


def test_a_restored_folder_is_the_same_store_and_goes_on_from_there(sample, tmp_path):
    report = restore(sample.saved, "--data", tmp_path / "new").json()
    assert (report["namespaces"], report["grains"]) == (2, 52)
    [finding] = run_here("verify", "--data", tmp_path / "new", "--json").json()
    assert (finding["grains"], finding["problems"]) == (52, [])
    with grainmesh.open(tmp_path / "new", embedder="none") as db:
        for name, (_, ballot, _) in sample.furnished.items():
            assert observed(db, name, sample.furnished[name]) == sample.seen[name]
            watching = db.watch(sample.seen[name][1][-1][-1], namespace=name)
            assert next(watching).kind == "added"
            assert db.acting_as(BOB).tasks.claim(queue="ci", namespace=name) is None
            assert db.acting_as(BOB).ballots.vote(ballot, agree=True, namespace=name).passed


def test_timers_still_fire(sample, tmp_path):
    restore(sample.saved, "--data", tmp_path / "new").ok()
    _, ballot, _ = sample.furnished["default"]
    with timed(tmp_path / "new", ballot.deadline + 3_600_000, ticks=True) as later:
        assert later.db.ballots.get(ballot).outcome
        assert later.db.acting_as(BOB).tasks.claim(queue="ci")


def test_a_server_gives_the_same_backup_and_no_vector_is_computed_again(tmp_path):
    with embedding_server(8) as model:
        with (
            serve(tmp_path / "store", port=0, embedder=model.source) as address,
            grainmesh.connect(address) as db,
        ):
            tea = note(db, "green tea")
            db.flush()
            backup(tmp_path / "served", "--server", address).ok()
            assert "single server" in last_error(restore(tmp_path / "served", "--server", address))
            assert "open already" in backup(tmp_path / "no", "--data", tmp_path / "store").refusal()
        backup(tmp_path / "closed", "--data", tmp_path / "store").ok()
        assert all_rows(tmp_path / "served") == all_rows(tmp_path / "closed") != {}
        restore(tmp_path / "served", "--data", tmp_path / "new").ok()
        with grainmesh.open(tmp_path / "new", embedder=model.source) as db:
            assert [hit.grain.hash for hit in db.recall("tea", mode="vector")] == [tea]
        assert model.texts.count("green tea") == 1


def test_an_empty_store_comes_back(tmp_path):
    grainmesh.open(tmp_path / "store", embedder="none").close()
    backup(tmp_path / "saved", "--data", tmp_path / "store").ok()
    assert restore(tmp_path / "saved", "--data", tmp_path / "new").json()["grains"] == 0
    run_here("verify", "--data", tmp_path / "new").ok()


def test_it_is_private_and_sha256sum_can_check_it(sample):
    modes = {stat.S_IMODE(path.stat().st_mode) for path in sample.saved.iterdir()}
    assert (stat.S_IMODE(sample.saved.stat().st_mode), modes) == (0o700, {0o600})
    subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=sample.saved, check=True)
    assert run_here("check-backup", sample.saved, "--json").json()["grains"] == 52


def test_it_has_nothing_that_awaits_a_purge_and_no_words_of_a_refusal(tmp_path):
    with opened(tmp_path / "store") as (db, node):
        db.forget(note(db, "a-secret"))
        note(db, "kept")
        node.database.write({keys.prefix_of("default") + keys.FAILURE + b"id": b"a-secret"})
    backup(tmp_path / "saved", "--data", tmp_path / "store").ok()
    stored = b"".join(all_rows(tmp_path / "saved").values())
    assert b"kept" in stored
    assert b"a-secret" not in stored


def _flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def _part(folder):
    return next(folder.glob(archive.PARTS))


HARMS = {
    "does not match its checksum": lambda folder: _flip(_part(folder)),
    "pages does not match": lambda folder: os.truncate(_part(folder), 10),
    "pages is missing": lambda folder: _part(folder).unlink(),
    "SHA256SUMS is missing": lambda folder: (folder / "SHA256SUMS").unlink(),
    "SHA256SUMS does not list": lambda folder: (folder / "SHA256SUMS").write_bytes(b"\xff"),
    "manifest.json is missing": lambda folder: (folder / "manifest.json").unlink(),
    "manifest.json cannot be read": lambda folder: os.truncate(folder / "manifest.json", 99),
    "manifest.json does not match": lambda folder: _edit(folder, began_ms=1),
    "was interrupted": lambda folder: (folder / "UNFINISHED").touch(),
    "backup format 2, and this": lambda folder: _edit(folder, format=2, parts="otherwise"),
    "data format 3, and this": lambda folder: _edit(folder, data_format=3),
    "feature version 99, and this": lambda folder: _edit(folder, feature=99),
}


def _edit(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("words", HARMS)
def test_a_damaged_or_newer_backup_is_refused_and_nothing_changes(saved, tmp_path, words):
    HARMS[words](saved)
    before = contents(tmp_path)
    assert words in run_here("check-backup", saved).refusal()
    assert words in restore(saved, "--data", tmp_path / "new").refusal()
    assert contents(tmp_path) == before


def test_the_check_finds_a_blob_that_was_damaged_before_the_checksum(sample, tmp_path):
    def damaging(request):
        for piece in source(request):
            if piece.page:
                flat = [part for row in pages.unpack(piece.page).items() for part in row]
                piece.page = pages.pack([part.replace(b"tea 7", b"tea 8") for part in flat])
            yield piece

    with sources.of_folder(sample.store) as source:
        taking.take(damaging, tmp_path / "saved")
    assert "no longer matches its address" in run_here("check-backup", tmp_path / "saved").refusal()


def test_a_damaged_store_gives_no_backup(tmp_path):
    with opened(tmp_path / "store") as (db, node):
        note(db, "sound")
        key = keys.prefix_of("default") + keys.RECORD + (1).to_bytes(keys.SEQ_BYTES)
        record = records.decode_record(node.database.get(key))
        record.blob = record.blob.replace(b"sound", b"wound")
        node.database.write({key: records.encode(record)})
    assert "verify" in backup(tmp_path / "saved", "--data", tmp_path / "store").refusal()
    assert not (tmp_path / "saved").exists()


def test_what_is_in_the_way_is_left_alone(sample, saved, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "notes").write_text("mine")
    before = contents(tmp_path), contents(sample.store)
    for place in (tmp_path / "theirs", saved):
        assert "not empty" in last_error(restore(saved, "--data", place))
    assert "not empty" in last_error(restore(saved, "--data", sample.store))
    assert (contents(tmp_path), contents(sample.store)) == before
    for place in (tmp_path / "theirs", saved):
        assert "not empty" in backup(place, "--data", sample.store).refusal()
    assert "itself a backup" in backup(saved, "--data", sample.store, "--keep", 1).refusal()
    assert "not a folder" in backup(tmp_path / "theirs/notes", "--data", sample.store).refusal()
    assert "no store" in backup(tmp_path / "b", "--data", tmp_path / "absent").refusal()
    assert "no backup" in restore(tmp_path / "absent", "--data", tmp_path / "new").refusal()
    assert contents(tmp_path) == before[0]


def killed_in(function, *words):
    """Runs a command in a process that dies on reaching that function."""
    program = (
        "import os, unittest.mock, grainmesh.cli\n"
        f"unittest.mock.patch({function!r}, lambda *_: os.kill(os.getpid(), 9)).start()\n"
        "grainmesh.cli.main()"
    )
    ended = subprocess.run([sys.executable, "-c", program, *map(str, words)], check=False)
    assert ended.returncode == -signal.SIGKILL


def test_a_killed_backup_and_a_killed_restore_are_never_whole_and_can_be_run_again(
    sample, tmp_path
):
    saved, new = tmp_path / "saved", tmp_path / "new"
    killed_in(
        "grainmesh_router.backup.archive.sync_folder", "backup", saved, "--data", sample.store
    )
    assert (saved / "SHA256SUMS").exists()
    assert "was interrupted" in restore(saved, "--data", new).refusal()
    backup(saved, "--data", sample.store).ok()

    killed_in("shutil.rmtree", "restore", saved, "--data", new)
    assert (new / "rocksdb").exists()
    with pytest.raises(grainmesh.InvalidArgument, match=r"restore into .* has not finished"):
        grainmesh.open(new, embedder="none")
    restore(saved, "--data", new).ok()
    with grainmesh.open(new, embedder="none") as db:
        assert observed(db, "default", sample.furnished["default"]) == sample.seen["default"]


def test_a_stream_that_breaks_inside_a_slot_leaves_each_key_once(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_BYTES", 2000)
    asked = []

    def breaking(request):
        asked.append(len(request.slots))
        past_a_slot = False
        for piece in source(request):
            yield piece
            if past_a_slot and len(asked) == 2:
                assert not piece.finished_slots
                raise Unavailable("gone", reason="ERR_UNREACHABLE")
            past_a_slot = bool(piece.finished_slots)

    with sources.of_folder(sample.store) as source:
        taking.take(breaking, tmp_path / "saved")
    assert asked[:2] == [0, SLOTS]
    assert 0 < asked[2] < SLOTS
    found = [row for rows, _ in Archive(tmp_path / "saved").pages() for row in rows.items()]
    assert sorted(found) == sorted(all_rows(sample.saved).items())


def test_a_series_keeps_the_newest_of_each_kind_and_nothing_else_is_deleted(sample, tmp_path):
    def take(*options):
        return backup(tmp_path, "--data", sample.store, "--keep", 2, *options).json()["path"]

    theirs, newer, broken = (tmp_path / f"backup-2020010{n}T000000.000Z" for n in "x23")
    for folder in (theirs, newer, broken):
        backup(folder, "--data", sample.store).ok()
    _edit(newer, format=2)
    (broken / "UNFINISHED").touch()
    export, (_, *kept) = take("--tombstones-only"), [take() for _ in range(3)]
    assert {str(path) for path in tmp_path.iterdir()} == {export, *kept, str(theirs), str(newer)}

    with places.claimed(running := tmp_path / "backup-29990101T000000.000Z"):
        latest = take()
        assert running.exists()
        assert "another backup" in backup(running, "--data", sample.store).refusal()
        assert restore(tmp_path, "--data", tmp_path / "new").json()["backup"] == latest


def test_a_new_empty_store_does_not_push_out_the_backups_that_it_waits_for(sample, tmp_path):
    grainmesh.open(tmp_path / "empty", embedder="none").close()
    backup(tmp_path / "series", "--data", sample.store, "--keep", 1).ok()
    before = contents(tmp_path / "series")
    assert (
        "is empty"
        in backup(tmp_path / "series", "--data", tmp_path / "empty", "--keep", 1).refusal()
    )
    assert contents(tmp_path / "series") == before


def test_a_stream_reads_only_a_little_ahead_and_a_stalled_one_holds_nothing_up(
    tmp_path, monkeypatch
):
    made, pack = [], pages.pack
    monkeypatch.setattr(pages, "PAGE_BYTES", 1000)
    monkeypatch.setattr(pages, "pack", lambda flat: made.append(None) or pack(flat))

    def is_reading():
        return any(thread.name == "grainmesh-backup" for thread in threading.enumerate())

    with opened(tmp_path) as (db, node):
        first, *_ = [note(db, noise(2000 + 2 * n)) for n in range(20)]
        monkeypatch.setattr(sending, "_PATIENCE_S", 0.2)
        next(stalled := sending.send(node, EVERY_SLOT))
        db.forget(first)
        db.purge()
        wait_until(lambda: not is_reading())
        assert len(made) <= 3
        with pytest.raises(Unavailable, match="stopped reading"):
            list(stalled)
        monkeypatch.setattr(sending, "_PATIENCE_S", 3600)
        next(stalled := sending.send(node, EVERY_SLOT))
    with pytest.raises(Unavailable, match="closed"):
        list(stalled)


def test_a_slot_that_does_not_exist_is_refused(tmp_path):
    with serve(tmp_path, port=0, embedder="none") as address, closing(Channel(address)) as channel:
        for slot in (-1, SLOTS):
            with pytest.raises(grainmesh.InvalidArgument, match="from 0 to 1023"):
                list(channel.stream("ReadBackup", ReadBackupRequest(slots=[slot])))
