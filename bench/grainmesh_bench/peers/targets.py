"""The rows of the comparison, and the ratio that each should reach."""

from typing import NamedTuple

OURS = "grainmesh"
EMBEDDED_PEERS = ("areev", "engrava", "mem0")
AREEV_ON_POSTGRES = "areev-postgres"
ETCD = "etcd"
ECHO = "echo"
MODEL = "model"
PEERS = (*EMBEDDED_PEERS, AREEV_ON_POSTGRES, ETCD, ECHO, MODEL)

RATE, MS, BYTES = "a second", "ms", "bytes"
IN_FLIGHT = 64


class Target(NamedTuple):
    work: str
    unit: str
    ratio: float | None  # how many times better than the best peer; None only informs


TARGETS = {
    "embedded.add": Target("Durable single adds", RATE, 3),
    "embedded.batch.text": Target("Batch ingest", RATE, 10),
    "embedded.batch.vectors": Target("Batch ingest with given vectors", RATE, 10),
    "embedded.batch.closed": Target("The same, until the store has closed", RATE, None),
    "embedded.keyword.p50": Target("BM25, p50", MS, 2),
    "embedded.keyword.p99": Target("BM25, p99", MS, 2),
    "embedded.hybrid.p50": Target("Hybrid with a given vector, p50", MS, 2),
    "embedded.hybrid.p99": Target("Hybrid with a given vector, p99", MS, 2),
    "embedded.vector.p50": Target("By a given vector, p50", MS, None),
    "embedded.vector.p99": Target("By a given vector, p99", MS, None),
    "embedded.get.warm": Target("Get, asked again, p50", MS, 1),
    "embedded.get.first": Target("Get, first touch after reopening, p50", MS, 1),
    "embedded.newest.warm": Target("Newest 16 by subject, asked again, p50", MS, 1),
    "embedded.newest.first": Target("Newest 16, first touch after reopening, p50", MS, 1),
    "embedded.disk": Target("Disk for a grain, without vectors", BYTES, 1 / 0.75),
    "cluster.concurrent.etcd": Target("Three replicas, 64 adds in flight", RATE, 1),
    "cluster.concurrent.postgres": Target("Three replicas, 64 adds in flight", RATE, 20),
    "cluster.single": Target("Three replicas, one add at a time, p50", MS, 1 / 2.5),
    "unary.add.single": Target("Add from a stub, one at a time", RATE, 0.5),
    "unary.add.concurrent": Target("Add from a stub, 64 in flight", RATE, 0.5),
    "unary.get.single": Target("Get from a stub, one at a time", RATE, 0.5),
    "unary.get.concurrent": Target("Get from a stub, 64 in flight", RATE, 0.5),
    "unary.recall.single": Target("Recall from a stub, one at a time", RATE, 0.5),
    "unary.recall.concurrent": Target("Recall from a stub, 64 in flight", RATE, 0.5),
    "embedder.embedded": Target("Ingest with the default model, embedded", RATE, 0.8),
    "embedder.one": Target("Ingest with the default model, one replica", RATE, 0.8),
    "embedder.three": Target("Ingest with the default model, three replicas", RATE, 0.8),
}


def rows_named(name: str) -> list[str]:
    """A name is a row's own, or its first parts, such as `unary` or `unary.get`."""
    return [row for row in TARGETS if f"{row}.".startswith(f"{name}.")]
