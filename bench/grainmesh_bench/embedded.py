"""Times the embedded store through the SDK, from one thread. Every write is durable on return."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

import grainmesh
from grainmesh import Client
from grainmesh_bench.timing import Timing, measure
from grainmesh_bench.workload import Sample, Workload
from grainmesh_node.storage.folder import size_bytes

BATCH = 500
NEWEST = 16

Found = list[tuple[str, dict[str, Any]]]


class Report(msgspec.Struct):
    grains: int
    namespaces: int
    seed: int
    timings: list[Timing]
    disk_bytes_per_grain: int  # with indexes and journal, without vectors


class _Run:
    def __init__(self, workload: Workload, grains: int, calls: int) -> None:
        self._workload = workload
        self._calls = calls
        names = workload.namespaces
        shares = (len(range(number, grains, len(names))) for number in range(len(names)))
        self._batches = [
            [workload.sample(name) for _ in range(min(BATCH, share - start))]
            for name, share in zip(names, shares, strict=True)
            for start in range(0, share, BATCH)
        ]
        workload.random.shuffle(self._batches)
        self._samples = [sample for batch in self._batches for sample in batch]
        self._hashes: list[str] = []

    def _picks(self, among: list[int] | None = None) -> list[int]:
        return self._workload.random.choices(among or range(len(self._samples)), k=self._calls)

    def _ingest(self, name: str, db: Client, vectors: Any = None) -> Timing:
        self._hashes, rows = [], iter(() if vectors is None else vectors)

        def items(batch: list[Sample]) -> tuple[str, list[dict[str, Any]]]:
            return batch[0].namespace, [
                {"grain_type": s.grain_type, "fields": s.fields, "vector": next(rows, None)}
                for s in batch
            ]

        def keep(given: tuple[str, list[dict[str, Any]]], hashes: list[str]) -> bool:
            self._hashes += hashes
            return len(set(hashes)) == len(given[1])

        def add(given: tuple[str, list[dict[str, Any]]]) -> list[str]:
            return db.add_batch(given[1], namespace=given[0])

        return measure(name, map(items, self._batches), add, keep, len(self._samples))

    def without_vectors(self, db: Client) -> Iterator[Timing]:
        samples = self._samples
        yield self._ingest("batch add", db)
        yield measure(
            "get",
            self._picks(),
            lambda i: db.get(self._hashes[i], namespace=samples[i].namespace).fields,
            lambda i, fields: samples[i].fields.items() <= fields.items(),
        )

        def newest(i: int) -> Found:
            where = {"subject": samples[i].fields["subject"]}
            return _read(db.recall(where=where, k=NEWEST, namespace=samples[i].namespace))

        def in_order(i: int, found: Found) -> bool:
            times = [fields["created_at"] for _, fields in found]
            subjects = {fields["subject"] for _, fields in found}
            return subjects == {samples[i].fields["subject"]} and times == sorted(times)[::-1]

        beliefs = [i for i, sample in enumerate(samples) if sample.grain_type == "belief"]
        yield measure(f"newest {NEWEST} by subject", self._picks(beliefs), newest, in_order)
        yield measure(
            "keyword recall",
            self._queries(),
            lambda q: _read(db.recall(q[1], mode="keyword", namespace=samples[q[0]].namespace)),
            _has_a_word,
        )

    def single_adds(self, db: Client) -> Iterator[Timing]:
        workload = self._workload
        yield measure(
            "add",
            [workload.sample(workload.random.choice(workload.namespaces)) for _ in self._picks()],
            lambda s: db.add(s.grain_type, s.fields, namespace=s.namespace),
            lambda s, hash: s.fields.items() <= db.get(hash, namespace=s.namespace).fields.items(),
        )

    def with_vectors(self, db: Client) -> Iterator[Timing]:
        samples = self._samples
        vectors = self._workload.vectors(len(samples))
        yield self._ingest("batch add with vectors", db, vectors)
        db.flush(namespace=samples[-1].namespace)

        def has_own_grain(q: tuple[int, str], found: Found) -> bool:
            return self._hashes[q[0]] in (hash for hash, _ in found)

        def by_vector(q: tuple[int, str]) -> Found:
            namespace = samples[q[0]].namespace
            return _read(db.recall(vector=vectors[q[0]], mode="vector", namespace=namespace))

        def by_both(q: tuple[int, str]) -> Found:
            return _read(db.recall(q[1], vector=vectors[q[0]], namespace=samples[q[0]].namespace))

        yield measure("vector recall", self._queries(), by_vector, has_own_grain)
        yield measure(
            "hybrid recall",
            self._queries(),
            by_both,
            lambda q, found: has_own_grain(q, found) or _has_a_word(q, found),
        )

    def _queries(self) -> list[tuple[int, str]]:
        return [(i, self._workload.query(self._samples[i])) for i in self._picks()]


def _read(hits: grainmesh.Hits) -> Found:
    """Fields are decoded on first use, so using them is part of the time."""
    return [(hit.grain.hash, hit.grain.fields) for hit in hits]


def _has_a_word(query: tuple[int, str], found: Found) -> bool:
    """Whether the best hit has a word of the query. Stemming may have dropped its ending."""
    text = " ".join(map(str, found[0][1].values())) if found else ""
    return any(word[:3] in text for word in query[1].split())


def run(
    grains: int,
    namespaces: int,
    calls: int,
    seed: int,
    parent: Path | None,
    progress: Callable[[Timing], object],
) -> Report:
    """Works in a temporary folder under `parent`, which should be on the disk to be measured."""
    bench = _Run(Workload(seed, namespaces), grains, calls)
    timings: list[Timing] = []

    def phase(folder: Path, steps: Callable[[Client], Iterator[Timing]]) -> None:
        with grainmesh.open(folder, embedder="none") as db:
            for timing in steps(db):
                timings.append(timing)
                progress(timing)

    with tempfile.TemporaryDirectory(prefix="grainmesh-bench-", dir=parent) as scratch:
        phase(Path(scratch, "text"), bench.without_vectors)
        disk_bytes = size_bytes(Path(scratch, "text"))
        phase(Path(scratch, "text"), bench.single_adds)
        phase(Path(scratch, "vectors"), bench.with_vectors)
    return Report(grains, namespaces, seed, timings, round(disk_bytes / grains))
