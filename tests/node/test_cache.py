"""The cache of decoded values: its budget, and what a load of postings leaves in it."""

import pytest

from grainmesh_node.storage import cache
from grainmesh_node.storage.cache import Cache
from grainmesh_node.storage.namespace import NamespaceReader
from tests.support.grains import belief


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 100)
    return Cache()


def test_dropped_and_replaced_values_give_their_room_back(small):
    small.keep(0, b"lasting", 1, 50)
    for _ in range(10):
        small.keep(small.edition, b"busy", 2, 20)
        small.keep(small.edition, b"busy", 3, 50)
        small.outdate({b"busy": None})
    assert (list(small.entries), small.room_bytes) == ([b"lasting"], 50)


def test_a_full_cache_drops_only_its_oldest(small):
    for key in (b"a", b"b", b"c", b"d"):
        small.keep(0, key, 1, 30)
    assert list(small.entries) == [b"b", b"c", b"d"]


def test_a_value_read_before_a_write_is_not_kept(small):
    small.outdate({})
    assert not small.keep(0, b"a", 1, 1) and not small.entries


def test_preloading_keeps_current_grains_and_displaces_nothing(stopped):
    newer = stopped.supersede(stopped.add("belief", belief()), {"object": "tea"})
    database = stopped.node.database

    def preloaded():
        with database.read() as snapshot:
            assert len(list(NamespaceReader(snapshot, "default").preload())) == 2
        return [value for _, value, _ in database.cache.entries.values()]

    assert [grain.hash for grain in preloaded()] == [newer]
    database.cache.keep(database.cache.edition, b"large", "large", cache.MAX_BYTES)
    assert preloaded() == ["large"]


def test_changing_the_fields_of_a_hit_changes_no_later_one(stopped):
    stopped.add("belief", belief(tags=["drinks"]))
    stopped.add("belief", belief())
    for _ in range(3):
        found = [hit.grain.fields for hit in stopped.recall("coffee")]
        assert sorted(fields.get("tags", []) for fields in found) == [[], ["drinks"]]
        for fields in found:
            assert fields.pop("object") == "coffee"
            fields.get("tags", []).clear()
