"""RocksDB and the keyword index, each rid of what was deleted from it."""

import time
from contextlib import closing

import pytest

from grainmesh import Unavailable
from grainmesh_node.storage import database as databases
from grainmesh_node.storage.database import Database
from grainmesh_node.text import index
from tests.support.nodes import opened, wait_until
from tests.support.subjects import SUBJECT, belief, forget_all, scanner, store_subject


def test_rocksdb_waits_for_the_readers_that_keep_old_values_or_files(tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "_TABLES_A_COMPACTION", 1)
    path, scan = tmp_path / "rocksdb", scanner().scan
    with closing(Database(path)) as database:
        for key in (b"a", b"m", b"z"):
            database.write({key: SUBJECT.encode() * 50, key + b"kept": key})
            database.checkpoint(tmp_path / key.decode())
        readers = [database.read()]
        database.write(dict.fromkeys([b"a", b"m", b"z"]))
        waits = []

        def let_go(reached):
            """Each reader that is waited for leaves, and the first hands over to a second."""
            if not reached():
                assert "rocksdb table" in scan(path)
                waits.append(readers.pop().__exit__())
                readers.extend([database.read()] if len(waits) == 1 else [])
            wait_until(reached)

        database.scrub(let_go)
        assert (len(waits), scan(path)) == (2, {})
        assert [database.get(key + b"kept") for key in (b"a", b"m", b"z")] == [b"a", b"m", b"z"]


def test_the_keyword_index_keeps_what_is_written_while_it_is_built_again(tmp_path):
    with opened(tmp_path) as (db, node):
        gone = store_subject(db)
        old = db.add_batch(
            [{"grain_type": "belief", "fields": belief(f"n{n}", "maria")} for n in range(200)]
        )
        wait_until(lambda: node.views.texts.durable_index == node.machine.applied)
        forget_all(db, gone)
        assert {"bm25 terms", "bm25 store"} <= scanner().scan(node.folder.text_index).keys()

        def write():
            """Both ends: grains that the build has passed, and that it has yet to reach."""
            for address in (old.pop(0), old.pop()):
                db.supersede(address, {"object": "changed"})
            forget_all(db, [old.pop(0), old.pop()])
            db.add("belief", belief("new", "maria"))
            assert len(db.recall("maria", mode="keyword", k=1000)) == db.count()

        def scores():
            return {hit.grain.hash: hit.score for hit in db.recall("maria", mode="keyword", k=1000)}

        node.views.texts.scrub(write)
        assert scanner().scan(node.folder.text_index) == {}
        assert list(node.verify().problems) == []
        time.sleep(2 * index._COMMIT_AFTER_S)  # the committer finds that its work has been done
        db.add("belief", belief("later", "maria"))
        wait_until(lambda: node.views.texts.durable_index == node.machine.applied)
        before = scores()
    with opened(tmp_path, reindex=True) as (db, _):
        assert scores() == pytest.approx(before)


def test_an_interrupted_build_leaves_the_keyword_index_as_it_was(tmp_path):
    def interrupt():
        raise Unavailable("closed")

    with opened(tmp_path) as (db, node):
        store_subject(db)
        with pytest.raises(Unavailable, match="closed"):
            node.views.texts.scrub(interrupt)
        assert len(db.recall(SUBJECT, mode="keyword")) == 1
        assert list(tmp_path.glob("bm25*/**/meta.json")) == [node.folder.text_index / "meta.json"]
