"""Seeded data: half events of 25 words and half triples, over a Zipf vocabulary."""

import itertools
import random
import string
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

VOCABULARY = 20_000
DIMENSIONS = 384
EVENT_WORDS = 25
QUERY_WORDS = 4
SUBJECTS = 5  # in each namespace
RELATIONS = 50

_TOPICS = 200
_FIRST_MS = 1_700_000_000_000


@dataclass(frozen=True, slots=True)
class Sample:
    namespace: str
    grain_type: str
    fields: dict[str, Any]

    @property
    def words(self) -> list[str]:
        text: str = self.fields.get("content") or self.fields["object"]
        return text.split()


class Workload:
    def __init__(self, seed: int, namespaces: int) -> None:
        self.random = random.Random(seed)
        self.namespaces = [f"bench-{number}" for number in range(namespaces)]
        self._floats = np.random.default_rng(seed)
        self._topics = self._floats.standard_normal((_TOPICS, DIMENSIONS), dtype=np.float32)
        self._words = [
            "".join(self.random.choices(string.ascii_lowercase, k=self.random.randint(3, 9)))
            for _ in range(VOCABULARY)
        ]
        self._weights = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
        self._made = 0

    def text(self, words: int) -> str:
        return " ".join(self.random.choices(self._words, cum_weights=self._weights, k=words))

    def sample(self, namespace: str) -> Sample:
        self._made += 1
        fields: dict[str, Any] = {"created_at": _FIRST_MS + self._made}
        if self._made % 2:
            return Sample(namespace, "event", fields | {"content": self.text(EVENT_WORDS)})
        fields["subject"] = f"user-{self.random.randrange(SUBJECTS)}"
        fields["relation"] = self._words[self.random.randrange(RELATIONS)]
        return Sample(namespace, "belief", fields | {"object": self.text(3)})

    def query(self, sample: Sample) -> str:
        """Words of one grain, so that the query has an answer."""
        return " ".join(self.random.choices(sample.words, k=QUERY_WORDS))

    def vectors(self, count: int) -> npt.NDArray[np.float32]:
        """Gathered around topics, as those of real texts are."""
        noise = self._floats.standard_normal((count, DIMENSIONS), dtype=np.float32)
        vectors: npt.NDArray[np.float32] = self._topics[self._floats.integers(_TOPICS, size=count)]
        return vectors + noise
