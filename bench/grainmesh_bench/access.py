"""Times the check that each call passes, and the making of a token, with few tokens and many."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

import grainmesh
from grainmesh_api import callers, merging, secrets
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.v1.cluster_pb2 import Catalog
from grainmesh_bench.scale.figures import Figure
from grainmesh_node.access.gate import Gate
from grainmesh_node.node import Node

_ROUNDS = 9
_PARTS = 100
_AMPLE = 10**15  # so that each meter is kept, and none refuses


def _cpu_us(work: Callable[[], object], calls: int) -> float:
    def once() -> float:
        started = time.thread_time()
        for _ in range(calls):
            work()
        return (time.thread_time() - started) / calls * 1e6

    return statistics.median(once() for _ in range(_ROUNDS))


def _fill(catalog: Catalog, tokens: int) -> None:
    model = next(iter(catalog.access.tokens.values()))
    while len(catalog.access.tokens) < tokens:
        digest = secrets.digest_of(secrets.new_secret())
        catalog.access.tokens[digest].CopyFrom(model)
        catalog.access.tokens[digest].id = secrets.id_of(digest)


def run(calls: int, tokens: int) -> Iterator[Figure]:
    """The work behind the gate does nothing, so the figures are the gate's alone."""
    request = pb.GetRequest(namespace="team/a", hash="0" * 64).SerializeToString()
    merged = merging.write_request([("Get", request)] * _PARTS)
    quota = grainmesh.Quota(calls_per_s=_AMPLE, bytes_per_s=_AMPLE)
    with tempfile.TemporaryDirectory() as folder, closing(Node(folder, embedder="none")) as node:
        db = grainmesh.Client(node)
        invoke = partial(Gate(node.catalog, None).invoke, lambda *_: b"")
        get = partial(invoke, "Get", request)
        create = partial(db.tokens.create, "did:key:a", "read", prefixes="team/", quota=quota)
        yield Figure("a call, with tokens off", _cpu_us(get, calls), "µs CPU")
        outer = callers.presented.set(callers.Credentials(create().secret))
        try:
            yield Figure("a call, with one token", _cpu_us(get, calls), "µs CPU")
            each_us = _cpu_us(partial(invoke, "Merge", merged), calls // _PARTS) / _PARTS
            yield Figure("a part of a merged call", each_us, "µs CPU")
            node.catalog.update(lambda catalog: _fill(catalog, tokens - _ROUNDS))
            yield Figure(f"making a token, up to {tokens:,}", _cpu_us(create, 1) / 1000, "ms CPU")
            yield Figure(f"a call, with {tokens:,} tokens", _cpu_us(get, calls), "µs CPU")
            db.quotas.set(quota, prefix="team/")
            yield Figure("the same, with a quota on its namespace", _cpu_us(get, calls), "µs CPU")
        finally:
            callers.presented.reset(outer)
