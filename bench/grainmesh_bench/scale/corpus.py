"""Puts the seeded grains into stores and files, and judges what recall gives back."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from grainmesh import Client, Error
from grainmesh_bench.workload import Sample, Workload

BATCH = 500

Found = list[tuple[str, dict[str, Any]]]


def items(samples: Iterable[Sample]) -> list[dict[str, Any]]:
    return [{"grain_type": sample.grain_type, "fields": sample.fields} for sample in samples]


def add_all(db: Client, samples: Sequence[Sample]) -> list[str]:
    """One batch, of one namespace."""
    hashes = db.add_batch(items(samples), namespace=samples[0].namespace)
    if len(set(hashes)) != len(samples):
        raise Error(f"a batch of {len(samples):,} grains gave {len(set(hashes)):,} addresses")
    return hashes


def write_lines(path: Path, workload: Workload, namespace: str, grains: int) -> None:
    with path.open("wb") as file:
        for _ in range(grains):
            [item] = items([workload.sample(namespace)])
            file.write(msgspec.json.encode(item | {"namespace": namespace}) + b"\n")


def expect_grains(what: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise Error(f"{what} has {found:,} grains, and should have {wanted:,}")


def recall(db: Client, namespace: str, query: str | None = None, **options: Any) -> Found:
    """Fields are decoded on first use, so using them is part of the time."""
    hits = db.recall(query, mode="keyword", namespace=namespace, **options)
    return [(hit.grain.hash, hit.grain.fields) for hit in hits]


class Question(NamedTuple):
    """Words of one stored grain, so that there is an answer."""

    namespace: str
    words: str

    @classmethod
    def about(cls, sample: Sample, workload: Workload) -> Question:
        return cls(sample.namespace, workload.query(sample))

    def ask(self, db: Client) -> Found:
        return recall(db, self.namespace, self.words)

    def is_answered_by(self, found: Found) -> bool:
        """The hits are of its namespace, and the best has one of the words, perhaps stemmed."""
        if {fields["namespace"] for _, fields in found} != {self.namespace}:
            return False
        best = found[0][1]
        text = " ".join(best.get(name, "") for name in ("content", "relation", "object"))
        return any(word[:3] in text for word in self.words.split())
