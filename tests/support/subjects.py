"""Grains about one subject, whose traces a purge has to remove."""

import random
import struct

from tests.support.byte_scan import Scanner

SUBJECT = "zyxqvortek"
# Of length 1 exactly, so that an index which normalizes it stores the same bytes.
VECTOR = [0.25 if sign == "+" else -0.25 for sign in "+--+-+++--+-+---"]
OTHER_VECTOR = [1.0] + [0.0] * 15

IN_A_STORE = {"rocksdb log", "rocksdb table", "bm25 terms", "bm25 store", "vectors"}


def scanner():
    return Scanner(SUBJECT.encode(), struct.pack("<16f", *VECTOR))


def belief(text, subject=SUBJECT):
    """The subject comes twice, since the keyword index stores only the terms that repeat."""
    return {"subject": subject, "relation": "said", "object": f"{subject} {text}"}


def store_subject(db, namespace="default", batch_grains=0):
    """Returns the addresses. A batch of 100 is several log entries long."""
    first = db.add("belief", belief("tea"), vector=VECTOR, namespace=namespace)
    second = db.supersede(first, {"object": f"{SUBJECT} rum"}, vector=VECTOR, namespace=namespace)
    noise = random.Random(0)
    batch = [
        {"grain_type": "belief", "fields": belief(noise.randbytes(600).hex()), "vector": VECTOR}
        for _ in range(batch_grains)
    ]
    return [first, second, *(db.add_batch(batch, namespace=namespace) if batch else ())]


def store_bystander(db, namespace="default"):
    return db.add("belief", belief("tea", "maria"), vector=OTHER_VECTOR, namespace=namespace)


def forget_all(db, addresses, namespace="default"):
    for address in addresses:
        db.forget(address, namespace=namespace)


def assert_is_found(db, address, namespace="default"):
    for how in ({"query": "maria", "mode": "keyword"}, {"vector": OTHER_VECTOR, "mode": "vector"}):
        assert [hit.grain.hash for hit in db.recall(**how, namespace=namespace)] == [address]
