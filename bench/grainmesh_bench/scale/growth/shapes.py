"""The ways in which a store grows, each with the reads that should not slow as it does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from grainmesh import Client
from grainmesh_bench.scale import corpus
from grainmesh_bench.scale.corpus import BATCH, Found, Question
from grainmesh_bench.workload import Sample, Workload

GROUP = 20  # grains in a row that share a subject and a tag; a tiny namespace is one group
SMALL_NAMESPACE = 1_000
SMALL_RECALL_RISE = 1.5

_K = 10
_LARGE, _BESIDE = "bench-large", "bench-small"

Fields = dict[str, Any]
Group = list[tuple[str, Sample]]
"""Stored grains with their addresses, oldest first."""


class Probe(NamedTuple):
    ask: Callable[[Client], Found]
    is_right: Callable[[Found], bool]


class Row(NamedTuple):
    name: str
    probes: list[Probe]
    rise_under: float | None


def _keyword_probes(workload: Workload, samples: Sequence[Sample]) -> list[Probe]:
    questions = [Question.about(sample, workload) for sample in samples]
    return [Probe(question.ask, question.is_answered_by) for question in questions]


@dataclass(frozen=True)
class ManyNamespaces:
    """New namespaces of one size, one after another."""

    workload: Workload
    size: int

    def batch(self, first: int, end: int) -> list[Sample]:
        number, filled = divmod(first, self.size)
        count = min(BATCH, self.size - filled, end - first)
        return [self.workload.sample(f"bench-{number}") for _ in range(count)]

    def rows(self, groups: list[Group], factor: float) -> Iterator[Row]:
        samples = [self.workload.random.choice(group)[1] for group in groups]
        name = f"recall among {self.size:,} grains"
        yield Row(name, _keyword_probes(self.workload, samples), SMALL_RECALL_RISE)


class OneNamespace:
    """One namespace takes all but the first few grains, which make a small one beside it."""

    def __init__(self, workload: Workload, beside: int) -> None:
        self._workload = workload
        self._beside = [workload.sample(_BESIDE) for _ in range(beside)]
        self._newest_ms = 0

    def batch(self, first: int, end: int) -> list[Sample]:
        if first < len(self._beside):
            return self._beside[first : first + BATCH]
        samples = [self._sample(number) for number in range(first, min(first + BATCH, end))]
        self._newest_ms = samples[-1].fields["created_at"]
        return samples

    def _sample(self, number: int) -> Sample:
        sample, (group, place) = self._workload.sample(_LARGE), divmod(number, GROUP)
        sample.fields.update(tags=[f"topic-{group}"], importance=place / GROUP)
        if "subject" in sample.fields:
            sample.fields["subject"] = f"user-{group}"
        return sample

    def rows(self, groups: list[Group], factor: float) -> Iterator[Row]:
        workload = self._workload
        beside = workload.random.choices(self._beside, k=len(groups))
        name = f"recall among {len(self._beside):,} grains beside it"
        yield Row(name, _keyword_probes(workload, beside), SMALL_RECALL_RISE)

        groups = [group for group in groups if group[0][1].namespace == _LARGE]
        picks = [workload.random.choice(group) for group in groups]
        # A scan slows by the whole factor and a lookup hardly at all; this lies between them.
        no_scan = round(factor**0.5, 2)
        yield Row("get", [_get(*pick) for pick in picks], no_scan)
        yield Row(
            f"newest {_K}", [_newest(self._newest_ms - n) for n in range(len(picks))], no_scan
        )
        for name, selecting in _FILTERS.items():
            chosen = [selecting(group) for group in groups]
            yield Row(f"filter by {name}", [_listing(*one) for one in chosen], no_scan)
            searches = [_search(workload, *one) for one in chosen]
            yield Row(f"keywords and filter by {name}", searches, no_scan)
        yield Row("keyword recall", _keyword_probes(workload, [s for _, s in picks]), None)


def _get(hash: str, sample: Sample) -> Probe:
    return Probe(
        lambda db: [(hash, db.get(hash, namespace=_LARGE).fields)],
        lambda found: sample.fields.items() <= found[0][1].items(),
    )


def _newest(newest_ms: int) -> Probe:
    """Each asks from another moment, since the store remembers its answer to one question."""
    times, where = list(range(newest_ms, newest_ms - _K, -1)), {"created_at": {"lte": newest_ms}}
    return Probe(
        partial(corpus.recall, namespace=_LARGE, where=where, k=_K),
        lambda found: [fields["created_at"] for _, fields in found] == times,
    )


def _listing(where: Fields, matches: Group) -> Probe:
    newest = [hash for hash, _ in reversed(matches)][:_K]
    return Probe(
        partial(corpus.recall, namespace=_LARGE, where=where, k=_K),
        lambda found: [hash for hash, _ in found] == newest,
    )


def _search(workload: Workload, where: Fields, matches: Group) -> Probe:
    question = Question.about(workload.random.choice(matches)[1], workload)
    allowed = {hash for hash, _ in matches}
    return Probe(
        partial(corpus.recall, namespace=_LARGE, query=question.words, where=where, k=_K),
        lambda found: question.is_answered_by(found) and {hash for hash, _ in found} <= allowed,
    )


def _by_subject(group: Group) -> tuple[Fields, Group]:
    beliefs = [grain for grain in group if "subject" in grain[1].fields]
    return {"subject": beliefs[0][1].fields["subject"]}, beliefs


def _by_tag(group: Group) -> tuple[Fields, Group]:
    return {"tags": group[0][1].fields["tags"][0]}, group


def _by_time(group: Group) -> tuple[Fields, Group]:
    first_ms, last_ms = (group[end][1].fields["created_at"] for end in (0, -1))
    return {"created_at": {"gte": first_ms, "lte": last_ms}}, group


def _by_hash(group: Group) -> tuple[Fields, Group]:
    return {"hash": group[0][0]}, group[:1]


def _by_tag_and_importance(group: Group) -> tuple[Fields, Group]:
    important = [grain for grain in group if grain[1].fields["importance"] > 0.6]
    return {"importance": {"gt": 0.6}} | _by_tag(group)[0], important


_FILTERS = {
    "subject": _by_subject,
    "tag": _by_tag,
    "time range": _by_time,
    "tag and importance": _by_tag_and_importance,
    "hash": _by_hash,
}


def shape_named(name: str, workload: Workload, small: int) -> ManyNamespaces | OneNamespace:
    """`small` is a multiple of GROUP, and so is every size here: no group straddles a batch."""
    size = min(SMALL_NAMESPACE, max(small // GROUP // 10, 1) * GROUP)
    if name == "single":
        return OneNamespace(workload, size)
    return ManyNamespaces(workload, GROUP if name == "tiny" else size)
