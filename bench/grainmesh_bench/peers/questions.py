"""Questions about the grains that one store was loaded with, and the test of each answer."""

import itertools
import random
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from grainmesh_bench.peers.corpus import Corpus, shares_a_word
from grainmesh_bench.peers.stores.adapter import HITS, NEWEST, text_of
from grainmesh_bench.workload import QUERY_WORDS

Found = list[tuple[str, str]]  # ids and texts


class Question(NamedTuple):
    arguments: tuple[Any, ...]
    is_right: Callable[[Found], bool]


class Questions:
    """Stores that hold the same grains are asked the same, in the same order."""

    def __init__(self, corpus: Corpus, ids: Sequence[str], seed: int, strict: bool = False) -> None:
        """With `strict`, a hybrid search must find the grain whose very vector it was given."""
        self._strict = strict
        self._corpus = corpus
        self._samples = corpus.samples[: len(ids)]
        self._records = [(id, text_of(s.fields)) for id, s in zip(ids, self._samples, strict=True)]
        self._homes = {r: s.namespace for r, s in zip(self._records, self._samples, strict=True)}
        self._seed = seed

    def once_each(self, method: str) -> Iterator[Question]:
        """In a random order."""
        chance = random.Random(f"{self._seed} {method}")
        if method == "newest":
            subjects = list(self._by_subject().items())
            chance.shuffle(subjects)
            return (Question(key, found[::-1][:NEWEST].__eq__) for key, found in subjects)
        order = chance.sample(range(len(self._samples)), len(self._samples))
        return (self.about(at, method, chance) for at in order)

    def endless(self, method: str) -> Iterator[Question]:
        return itertools.cycle(self.once_each(method))

    def _by_subject(self) -> dict[tuple[str, str], Found]:
        found = defaultdict(list)
        for sample, record in zip(self._samples, self._records, strict=True):
            if "subject" in sample.fields:
                found[sample.namespace, sample.fields["subject"]].append(record)
        return found

    def about(self, at: int, method: str, chance: random.Random) -> Question:
        sample, own = self._samples[at], self._records[at]
        if method == "get":
            return Question((sample.namespace, sample.grain_type, own[0]), [own].__eq__)
        query = " ".join(chance.choices(sample.words, k=QUERY_WORDS))
        if method == "keyword":
            return Question((sample.namespace, query), partial(self._ranks, own, query))
        vector = array("f", self._corpus.vectors[at].tobytes())
        if method == "hybrid":
            is_right = partial(self._ranks, own, "" if self._strict else query)
            return Question((sample.namespace, query, vector), is_right)
        return Question((sample.namespace, vector), partial(self._ranks, own, ""))

    def _ranks(self, own: tuple[str, str], query: str, found: Found) -> bool:
        """The grain that the query came from is a hit, unless others that match crowd it out."""
        if len(found) > HITS or any(self._homes.get(hit) != self._homes[own] for hit in found):
            return False
        return own in found or (len(found) == HITS and shares_a_word(query, found[0][1]))
