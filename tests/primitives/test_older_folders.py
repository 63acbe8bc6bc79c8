"""A folder from before primitives, whose writer used their fields as its own."""

from grainmesh_api.codec import payload_of
from grainmesh_api.primitives import ALIASES, MARK
from grainmesh_node.storage import indexes, keys, records
from tests.support.grains import belief
from tests.support.nodes import opened


def test_its_marked_grains_are_indexed_when_it_is_opened(tmp_path):
    with opened(tmp_path) as (db, node):
        db.primitives.entity("Robert", "person", aliases=["Bob"])
        db.supersede(db.primitives.decision("cache", "redis"), {"object": "valkey"})
        db.add("belief", belief())
        prefix = keys.prefix_of("default")
        state = records.decode_state(node.database.get(prefix + keys.STATE))
        state.has_end_terms = False
        with node.database.read() as snapshot:
            listed = snapshot.suffixes(prefix + keys.INDEX, b"", 1000)
        older = {prefix + keys.INDEX + key: None for key in listed}
        for grain in db.scan(include_superseded=True):
            seq = int.from_bytes(
                node.database.get(prefix + keys.ADDRESS + bytes.fromhex(grain.hash))
            )
            stem = prefix + (indexes.SUPERSEDED if grain.superseded_by else indexes.CURRENT)
            plain = {k: v for k, v in payload_of(grain.blob).items() if k not in (MARK, ALIASES)}
            older |= dict.fromkeys(indexes.index_keys(stem, seq, grain.blob, plain, False), b"")
        older |= {prefix + keys.STATE: records.encode(state), keys.PRIMITIVES_INDEXED: None}
        node.database.write(older)
        assert db.count(primitive="decision") == 0
    with opened(tmp_path) as (db, node):
        assert db.count(primitive="decision", include_superseded=True) == 2
        assert db.primitives.resolve("bob").fields["subject"] == "Robert"
        assert not node.verify().problems
