"""The namespaces of one run: their names, their popularity, and the start and end of their use."""

import secrets
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grainmesh
from grainmesh_bench.load.protocol import Problem

_COUNTING_THREADS = 16


def new_run_id() -> str:
    return secrets.token_hex(6)


def popularity(namespaces: int, skew: float) -> list[float]:
    """Zipf's law: each one's share of the data and of the calls."""
    weights = [rank**-skew for rank in range(1, namespaces + 1)]
    total = sum(weights)
    return [weight / total for weight in weights]


def _counts(db: grainmesh.Client, names: Sequence[str], superseded: bool) -> list[int]:
    def count(name: str) -> int:
        return db.count(namespace=name, include_superseded=superseded)

    with ThreadPoolExecutor(_COUNTING_THREADS) as threads:
        return list(threads.map(count, names))


@contextmanager
def claimed(db: grainmesh.Client, run_id: str, count: int) -> Iterator[list[str]]:
    """Empty namespaces. All use of them lies within the block, so clean-up belongs at its end.

    The store cannot drop a namespace, so they are left as they are.
    """
    names = [f"load-{run_id}-{rank}" for rank in range(count)]
    for name, grains in zip(names, _counts(db, names, superseded=True), strict=True):
        if grains:
            raise grainmesh.Error(f"the namespace {name} is not empty, so nothing was written")
    yield names


def audit(
    db: grainmesh.Client, names: Sequence[str], stored: Sequence[int], unsure: Sequence[int]
) -> Iterator[Problem]:
    """Finds grains that were lost or doubled. A supersede leaves the count as it was."""
    counts = _counts(db, names, superseded=False)
    for name, found, least, spare in zip(names, counts, stored, unsure, strict=True):
        if not least <= found <= least + spare:
            cause = "grains are missing" if found < least else "there are grains that nobody wrote"
            yield Problem("count", cause, f"{name} has {found:,}, and {least:,} were acknowledged")
