"""Data folders and indexes that are not as the store left them."""

import shutil
import subprocess
import sys

import pytest

import grainmesh
from grainmesh_node import views
from grainmesh_node.storage import keys
from grainmesh_node.vectors import index as vector_index
from tests.support.grains import hashes
from tests.support.nodes import opened, rows

EAST, NORTH = [1, 0, 0, 0], [0, 1, 0, 0]
INDEXES = ("bm25-index", "vector-index")


def write(folder, *words, vector=EAST):
    with opened(folder) as (db, _):
        return [db.add("event", {"content": word}, vector=vector) for word in words]


def copy(source, target, parts):
    for part in parts:
        shutil.rmtree(target / part, ignore_errors=True)
        shutil.copytree(source / part, target / part)


def test_indexes_behind_rocksdb_catch_up(tmp_path):
    data, saved = tmp_path / "data", tmp_path / "saved"
    (gone,) = write(data, "word")
    copy(data, saved, INDEXES)
    with opened(data) as (db, _):
        kept = db.add("event", {"content": "word"}, vector=NORTH)
        db.forget(gone)
    copy(saved, data, INDEXES)
    with opened(data) as (db, _):
        assert hashes(db.recall("word", k=1)) == hashes(db.recall(vector=EAST, k=1)) == [kept]


def test_indexes_ahead_of_rocksdb_rebuild_even_once_it_has_passed_them(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_index, "_GATHER_S", 3600)
    data, saved = tmp_path / "data", tmp_path / "saved"
    (first,) = write(data, "first")
    copy(data, saved, ["rocksdb"])
    write(data, "lost", "lost")
    copy(saved, data, ["rocksdb"])
    with opened(data) as (db, _):
        later = [db.add("event", {"content": "later"}, vector=NORTH) for _ in range(3)]
        assert db.recall("lost") == []
        near = {hit.grain.hash: round(hit.score) for hit in db.recall(vector=NORTH)}
        assert near == {first: 0} | dict.fromkeys(later, 1)


def test_another_stores_indexes_rebuild(tmp_path):
    ours = write(tmp_path / "a", "ours")
    write(tmp_path / "b", "theirs", vector=NORTH)
    copy(tmp_path / "b", tmp_path / "a", INDEXES)
    with opened(tmp_path / "a") as (db, _):
        assert (hashes(db.recall("ours")), db.recall("theirs")) == (ours, [])
        assert [round(hit.score) for hit in db.recall(vector=EAST)] == [1]


def test_trimmed_notes_rebuild_only_an_index_that_needed_them(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(views, "_TRIM_EVERY_ENTRIES", 1)
    caplog.set_level("INFO", "grainmesh_node.text")
    data, saved = tmp_path / "data", tmp_path / "saved"
    added = write(data, "word")
    copy(data, saved, INDEXES)
    added += write(data, "word", "word")
    caplog.clear()
    with opened(data) as (db, node):
        db.flush()
        added.append(db.add("event", {"content": "word"}, vector=EAST))
        assert len(rows(node.database, keys.TOUCHED)) == 2
    assert "building" not in caplog.text
    copy(saved, data, INDEXES)
    with opened(data) as (db, _):
        assert {*hashes(db.recall("word"))} == {*hashes(db.recall(vector=EAST))} == {*added}


def test_a_folder_that_another_process_holds_says_how_to_share_it(embedded, tmp_path):
    program = "import sys, grainmesh; grainmesh.open(sys.argv[1], embedder='none')"
    command = [sys.executable, "-c", program, tmp_path / "data"]
    stderr = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert "Unavailable" in stderr and "grainmesh serve" in stderr
    assert embedded.get(embedded.add("event", {"content": "still ours"}))


def test_a_newer_format_is_refused_untouched(tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    write(tmp_path, "word", vector=None)
    (tmp_path / "grainmesh.format").write_text("3\n")
    before = contents()
    with pytest.raises(grainmesh.InvalidArgument, match=r"has data format 3.*upgrade"):
        grainmesh.open(tmp_path)
    assert contents() == before


def test_someone_elses_folder_is_not_emptied(tmp_path):
    (tmp_path / "bm25-index" / "theirs").mkdir(parents=True)
    with pytest.raises(grainmesh.InvalidArgument, match="not a data folder"):
        grainmesh.open(tmp_path, embedder="none")
    assert (tmp_path / "bm25-index" / "theirs").exists()


def test_a_folder_that_lost_rocksdbs_pointer_is_refused_untouched(tmp_path):
    with grainmesh.open(tmp_path, embedder="none") as db:
        address = db.add("event", {"content": "kept"})
    (tmp_path / "rocksdb/CURRENT").rename(tmp_path / "CURRENT")
    for _ in range(2):
        with pytest.raises(grainmesh.Unavailable, match="no CURRENT file"):
            grainmesh.open(tmp_path, embedder="none")
    (tmp_path / "CURRENT").rename(tmp_path / "rocksdb/CURRENT")
    with grainmesh.open(tmp_path, embedder="none") as db:
        assert db.get(address).fields["content"] == "kept"


def test_a_folder_of_format_1_opens_and_is_then_closed_to_older_releases(tmp_path):
    with grainmesh.open(tmp_path, embedder="none") as db:
        kept = db.add("event", {"content": "kept"})
    (tmp_path / "grainmesh.format").write_text("1\n")
    with grainmesh.open(tmp_path, embedder="none") as db:
        assert db.get(kept).fields["content"] == "kept"
    assert (tmp_path / "grainmesh.format").read_text() == "2\n"
