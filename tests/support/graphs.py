"""Short ways to write and read beliefs in the tests of time and the graph."""

from tests.support.grains import belief, hashes, item

Y2020, Y2023 = "2020-01-01T00:00:00Z", "2023-01-01T00:00:00Z"
Y2021_MS = 1_609_459_200_000


def every_read(db, **options):
    """What scan, count and each kind of recall agree on."""
    found = sorted(hashes(db.scan(**options)))
    assert db.count(**options) == len(found)
    assert sorted(hashes(db.recall(**options))) == found
    for mode in ("keyword", "vector", "hybrid"):
        assert sorted(hashes(db.recall("john", vector=[1, 0], mode=mode, **options))) == found
    return found


def add(db, city, namespace="default", **more):
    return db.add("belief", belief("john", "in", city, **more), vector=[1, 0], namespace=namespace)


def tell(db, ns, *sentences, **more):
    return db.add_batch([item("belief", **belief(*s.split(), **more)) for s in sentences], **ns)


def said(edges):
    return sorted(f"{edge.source} {edge.relation} {edge.target}" for edge in edges)
