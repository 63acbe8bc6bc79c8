"""The namespaces of one run: their names, their popularity, and the start and end of their use."""

import secrets
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import grainmesh
from grainmesh.cli.text import notice
from grainmesh_bench.load.figures import span_of
from grainmesh_bench.load.protocol import Problem

_COUNTING_THREADS = 16
_DROPPING_THREADS = 4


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


@dataclass
class Claimed:
    names: list[str]
    dropped: bool = False
    problem: str = ""  # why they were not


@contextmanager
def claimed(db: grainmesh.Client, run_id: str, count: int, *, keep: bool) -> Iterator[Claimed]:
    """Namespaces that are empty at the start of the block, and dropped however it ends."""
    claim = Claimed([f"load-{run_id}-{rank}" for rank in range(count)])
    for name, grains in zip(claim.names, _counts(db, claim.names, superseded=True), strict=True):
        if grains:
            raise grainmesh.Error(f"the namespace {name} is not empty, so nothing was written")
    try:
        yield claim
    finally:
        if not keep:
            _drop(db, claim)


def _drop(db: grainmesh.Client, claim: Claimed) -> None:
    """A failure here must not cost the run its report."""
    notice(f"dropping {span_of(claim.names)}")
    try:
        with ThreadPoolExecutor(_DROPPING_THREADS) as threads:
            for _ in threads.map(db.drop_namespace, claim.names):
                pass  # an error surfaces here, and cancels the drops that have not begun
        claim.dropped = True
    except grainmesh.Error as error:
        claim.problem = str(error)
    except KeyboardInterrupt:
        claim.problem = "interrupted"


def audit(
    db: grainmesh.Client, names: Sequence[str], stored: Sequence[int], unsure: Sequence[int]
) -> Iterator[Problem]:
    """Finds grains that were lost or doubled. A supersede leaves the count as it was."""
    counts = _counts(db, names, superseded=False)
    for name, found, least, spare in zip(names, counts, stored, unsure, strict=True):
        if not least <= found <= least + spare:
            cause = "grains are missing" if found < least else "there are grains that nobody wrote"
            yield Problem("count", cause, f"{name} has {found:,}, and {least:,} were acknowledged")
