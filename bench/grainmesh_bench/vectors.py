"""Vector search in one large namespace: how true it is, and how long it stalls as the index grows.

The command imports its libraries when it runs, to keep --help quick.
"""

import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from grainmesh_bench.options import json_option, scratch_option, seed_option

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from grainmesh import Client

K = 10
BATCH = 500

_BETWEEN_SEARCHES_S = 0.01
_BUILD_TIMEOUT_S = 1800.0


@dataclass(frozen=True)
class Phase:
    name: str
    seconds: float
    searches: int
    p50_ms: float
    p99_ms: float
    worst_ms: float


@dataclass(frozen=True)
class Report:
    vectors: int
    dimensions: int
    seed: int
    phases: list[Phase]
    recall_at_10: float


class _Run:
    def __init__(self, db: Client, stored: NDArray[np.float32], queries: NDArray[np.float32]):
        self._db = db
        self._stored = stored
        self._queries = queries
        self._hashes: list[str] = []
        self._seconds: list[float] = []
        self._found: list[set[str]] = []

    def _search(self, query: NDArray[np.float32] | None = None) -> set[str]:
        if query is None:
            query = self._queries[len(self._seconds) % len(self._queries)]
        started = time.perf_counter()
        hits = self._db.recall(vector=query, mode="vector", k=K)
        self._seconds.append(time.perf_counter() - started)
        if len(hits) != K:
            raise click.ClickException(f"a search gave {len(hits)} hits instead of {K}")
        return {hit.grain.hash for hit in hits}

    def phase(self, name: str, work: Callable[[], None]) -> Phase:
        import numpy as np

        self._seconds, started = [], time.perf_counter()
        work()
        seconds = round(time.perf_counter() - started, 2)
        figures = (round(float(s) * 1000, 3) for s in np.percentile(self._seconds, [50, 99, 100]))
        return Phase(name, seconds, len(self._seconds), *figures)

    def load(self) -> None:
        """A search follows each batch, and must see it."""
        for start in range(0, len(self._stored), BATCH):
            self._hashes += self._db.add_batch(
                [
                    {"grain_type": "event", "fields": {"content": f"note {at}"}, "vector": vector}
                    for at, vector in enumerate(self._stored[start : start + BATCH], start)
                ]
            )
            if self._hashes[-1] not in self._search(self._stored[len(self._hashes) - 1]):
                raise click.ClickException("a search missed the vector that was stored last")

    def search_until_built(self, folder: Path) -> None:
        from grainmesh_node.vectors import edge_compaction

        give_up_at = time.monotonic() + _BUILD_TIMEOUT_S
        while True:
            self._search()
            if edge_compaction.is_at_rest(folder, len(self._stored)):
                return
            if time.monotonic() > give_up_at:
                raise click.ClickException(f"the index was not built in {_BUILD_TIMEOUT_S:g} s")
            time.sleep(_BETWEEN_SEARCHES_S)

    def search_each(self) -> None:
        self._found = [self._search() for _ in self._queries]

    def recall(self) -> float:
        """The share of the exact nearest that `search_each` found."""
        import numpy as np

        lengths, agreed = np.linalg.norm(self._stored, axis=1), 0
        for query, found in zip(self._queries, self._found, strict=True):
            nearest = np.argpartition(np.vecdot(self._stored, query) / lengths, -K)[-K:]
            agreed += len(found.intersection(self._hashes[at] for at in nearest))
        return round(agreed / (K * len(self._queries)), 4)


def run(
    count: int, queries: int, seed: int, parent: Path | None, progress: Callable[[Phase], object]
) -> Report:
    """The queries are new vectors on the same topics, and none of them is stored."""
    import grainmesh
    from grainmesh_bench.workload import DIMENSIONS, Workload

    workload, phases = Workload(seed, 1), []
    with (
        tempfile.TemporaryDirectory(prefix="grainmesh-bench-", dir=parent) as scratch,
        grainmesh.open(scratch, embedder="none") as db,
    ):
        bench = _Run(db, workload.vectors(count), workload.vectors(queries))
        for name, work in (
            ("loading", bench.load),
            ("building", lambda: bench.search_until_built(Path(scratch, "vector-index"))),
            ("built", bench.search_each),
        ):
            phases.append(bench.phase(name, work))
            progress(phases[-1])
    return Report(count, DIMENSIONS, seed, phases, bench.recall())


@click.command()
@click.option("--vectors", "count", type=click.IntRange(K), default=100_000, show_default=True)
@click.option("--queries", type=click.IntRange(1), default=200, show_default=True)
@seed_option
@scratch_option
@json_option
def vectors(count: int, queries: int, seed: int, scratch: Path | None, as_json: bool) -> None:
    """Measure Recall@10 in one large namespace, and search stalls while its index is built."""
    import msgspec

    def show(phase: Phase) -> None:
        name, *figures = asdict(phase).values()
        click.echo(f"{name:<18}" + "".join(f"{figure:>10,}" for figure in figures), err=as_json)

    heads = "".join(f"{head:>10}" for head in ("seconds", "searches", "p50 ms", "p99 ms", "worst"))
    click.echo(f"{f'{count:,} vectors':<18}{heads}", err=as_json)
    report = run(count, queries, seed, scratch, show)
    click.echo(msgspec.json.encode(report) if as_json else f"Recall@10: {report.recall_at_10:.3f}")
