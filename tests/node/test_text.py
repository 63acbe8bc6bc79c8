"""What a keyword finds, and what becomes of a keyword index that is damaged."""

import pytest

import grainmesh
from grainmesh_node.text import analysis
from tests.support.grains import hashes, item
from tests.support.nodes import opened


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("Acme™ rocks", "acme"),
        ("Room №5", "5"),
        ("x² + area", "x"),
        ("🇵🇹 trip", "🇵🇹"),
        ("call getUserName first", "user"),
        ("call getUserName first", "GETUSERNAME"),
        ("an HTTPServerError", "server errors"),
        ("Straße in İSTANBUL", "strasse"),
        ("Straße in İSTANBUL", "istanbul"),
        ("ΟΔΌΣ", "οδος"),
        ("ﾃﾞｰﾀ", "データ"),
    ],
)
def test_a_word_is_found_however_it_is_dressed(embedded, stored, query):
    embedded.add("event", {"content": "something else 🇫🇷"})
    wanted = embedded.add("event", {"content": stored})
    assert hashes(embedded.recall(query)) == [wanted]


def test_long_runs_of_marks_are_refused_or_cut_before_they_are_sorted(embedded):
    with pytest.raises(grainmesh.InvalidArgument, match="255 combining marks in a row"):
        embedded.add("event", {"content": "a" + "\u0301\u0316" * 200_000})
    assert len(analysis.terms("\uff9e\u0e48" * 200_000)) < 100


def test_long_grains_elsewhere_hide_no_hit(embedded):
    best = embedded.add("event", {"content": "apple"})
    embedded.add_batch([item("event", content="apple " * 3 + "filler " * 30)] * 300)
    embedded.add_batch([item("event", content=f"z{n}") for n in range(3000)])
    embedded.add_batch([item("event", content="word " * 1500)] * 1000, namespace="other")
    with_tail = [(hit.grain.hash, hit.score) for hit in embedded.recall("apple", k=1)]
    folder = embedded._backend.folder.path
    embedded.close()
    with grainmesh.open(folder, embedder="none") as db:
        assert [
            (best, pytest.approx(hit.score, 1e-4)) for hit in db.recall("apple", k=1)
        ] == with_tail
        assert hashes(db.recall("apple", k=1)) == [best]


@pytest.mark.parametrize("kind", ["idx", "term", "store", "fast", "fieldnorm"])
def test_an_index_with_changed_bytes_is_built_again(tmp_path, kind):
    with grainmesh.open(tmp_path, embedder="none") as db:
        db.add_batch([item("event", content=f"apple apple w{n}") for n in range(500)])
    path = max((tmp_path / "bm25-index").glob(f"*.{kind}"), key=lambda p: p.stat().st_size)
    data = path.read_bytes()
    path.write_bytes(bytes(255 - byte for byte in data[:40]) + data[40:])
    with grainmesh.open(tmp_path, embedder="none") as db:
        assert len(db.recall("apple", k=1000)) == 500
    assert not path.exists()


def test_a_sound_index_is_kept(tmp_path):
    with grainmesh.open(tmp_path, embedder="none") as db:
        db.forget(db.add_batch([item("event", content=f"w{n}") for n in range(9)])[0])
    files = set((tmp_path / "bm25-index").glob("*.idx"))
    grainmesh.open(tmp_path, embedder="none").close()
    assert files == set((tmp_path / "bm25-index").glob("*.idx")) != set()


def test_verify_names_a_file_that_is_damaged_while_the_store_is_open(tmp_path):
    with grainmesh.open(tmp_path, embedder="none") as db:
        db.add("event", {"content": "apple"})
    with opened(tmp_path) as (_, node):
        path = next((tmp_path / "bm25-index").glob("*.idx"))
        with path.open("r+b") as file:
            first = file.read(1)
            file.seek(0)
            file.write(bytes([first[0] ^ 1]))
        assert node.verify().problems == [f"the keyword index's file {path.name} is damaged"]


def test_a_recall_beside_forgets_sees_one_state(tmp_path, monkeypatch):
    with opened(tmp_path) as (db, node):
        live = [db.add("event", {"content": "apple"})]
        search = node.views.texts.search

        def after_a_swap(*args, **kwargs):
            """There is always an apple, but not the one that the snapshot has."""
            if not node.database.applying.locked():
                live.append(db.add("event", {"content": "apple"}))
                db.forget(live.pop(0))
            return search(*args, **kwargs)

        monkeypatch.setattr(node.views.texts, "search", after_a_swap)
        assert hashes(db.recall("apple")) == live
