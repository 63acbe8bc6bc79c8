from hashlib import sha256

import pytest

import grainmesh
from grainmesh_node.storage import digests, keys, records
from grainmesh_node.text import index as text_index
from tests.support.nodes import opened, rows


def event(number, words):
    return {"content": f"word{number} " * words}


def test_a_large_grain_is_hashed_once_and_its_damage_is_still_found(tmp_path, monkeypatch):
    hashed = []
    monkeypatch.setattr(digests, "sha256", lambda blob: hashed.append(1) or sha256(blob))
    with opened(tmp_path) as (db, node):
        address = db.add("event", event(1, 20_000))
        assert (db.get(address).hash, len(hashed)) == (address, 0)
        digests._known.clear()
        assert ([db.get(address).hash for _ in range(2)], len(hashed)) == ([address] * 2, 1)

        ((key, value),) = rows(node.database, keys.prefix_of("default") + keys.RECORD).items()
        node.database.write({key: value.replace(b"word1", b"word2", 1)})
        assert records.decode_record(node.database.get(key)).check.hex() == address[:16]
        with pytest.raises(grainmesh.Error) as raised:
            db.get(address)
        assert raised.value.reason == "ERR_INTEGRITY"


def test_a_write_leaves_only_a_little_text_for_a_later_call_to_analyse(tmp_path, monkeypatch):
    monkeypatch.setattr(text_index, "_COMMIT_AFTER_S", 600)
    with opened(tmp_path) as (db, node):
        left = []
        for number in range(6):
            db.add("event", event(number, 15_000))
            left.append(len(node.views.texts._unread))
        db.add_batch([{"grain_type": "event", "fields": event(n, 15_000)} for n in range(6, 9)])
        assert (left, node.views.texts._unread) == ([1, 2, 0, 1, 2, 0], [])
        assert [len(db.recall(f"word{number}")) for number in range(9)] == [1] * 9
