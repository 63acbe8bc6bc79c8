"""The grains, queries and vectors of one client process."""

import itertools
import time
from typing import Any

import numpy as np
import numpy.typing as npt

from grainmesh_bench.load.ledger import Known
from grainmesh_bench.workload import EVENT_WORDS, QUERY_WORDS, SUBJECTS, Workload

_TOPICS = 200
_OBJECT_WORDS = 3


class Content:
    def __init__(self, seed: int, process: int, dimensions: int) -> None:
        # All processes have one vocabulary, and each draws from it in its own order.
        self._workload = Workload(seed, 0)
        self.chance = self._workload.random
        self.chance.seed(f"{seed}/{process}")
        self._seed, self._process = seed, process
        self._topics = np.random.default_rng(seed).standard_normal(
            (_TOPICS, dimensions), dtype=np.float32
        )
        self._serials = itertools.count()
        self._latest_ms = 0

    def _new(self, words: int, subject: str | None) -> Known:
        """Its first word is in no other grain, as a ticket number or a commit id would be."""
        serial = next(self._serials)
        text = f"p{self._process}n{serial} {self._workload.text(words - 1)}"
        # A new version must not be older than the last, even if the clock is set back.
        self._latest_ms = max(self._latest_ms, time.time_ns() // 10**6)
        return Known(serial, text, self._latest_ms, subject)

    def event(self) -> Known:
        return self._new(EVENT_WORDS, None)

    def belief(self, subject: str | None = None) -> Known:
        return self._new(_OBJECT_WORDS, subject or f"user-{self.chance.randrange(SUBJECTS)}")

    def grain(self) -> Known:
        return self.event() if self.chance.random() < 0.5 else self.belief()

    def query(self, event: Known) -> str:
        """With the event's own word, so that it ranks at the top and the answer can be checked."""
        own, *common = event.text.split()
        return " ".join([own, *self.chance.sample(common, QUERY_WORDS - 1)])

    def vector(self, grain: Known) -> npt.NDArray[np.float32] | None:
        """Near one of a few topics, and made again when needed rather than kept."""
        if not self._topics.size:
            return None
        floats = np.random.default_rng((self._seed, self._process, grain.serial))
        topic: npt.NDArray[np.float32] = self._topics[grain.serial % _TOPICS]
        return topic + floats.standard_normal(topic.size, dtype=np.float32)


def type_of(grain: Known) -> str:
    return "belief" if grain.subject else "event"


def fields_of(grain: Known) -> dict[str, Any]:
    fields: dict[str, Any] = {"created_at": grain.created_at}
    if grain.subject:
        return fields | {"subject": grain.subject, "relation": "noted", "object": grain.text}
    return fields | {"content": grain.text}
