"""A namespace whose neighbourhoods look the same at any size, while its hubs grow with it."""

import random
import time
from collections.abc import Iterator
from typing import Any

from grainmesh import Client

HUB = "coffee"  # a tenth of all grains are beliefs that point to it
BUSY = "the operator"  # a tenth are events about it, and two are its beliefs
FRIENDS = 3
YEAR_MS = 365 * 86_400_000
CHANGED_AT = 40 * YEAR_MS

_GRAINS_A_ROUND = 10
_BATCH = 1_000
_CHANGED = 50


def _grain(kind: str, **fields: Any) -> dict[str, Any]:
    return {"grain_type": kind, "fields": fields}


def _belief(subject: str, relation: str, object: str, **more: Any) -> dict[str, Any]:
    return _grain("belief", subject=subject, relation=relation, object=object, **more)


class Corpus:
    """Each round adds two people with three friends each, and four other grains."""

    def __init__(self, db: Client, size: int, seed: int) -> None:
        self.db, self.size = db, size
        self.rounds = size // _GRAINS_A_ROUND
        self.people = [f"person {number}" for number in range(2 * self.rounds)]
        chance = random.Random(seed)
        # A permutation for each friend, so that everybody is also the friend of three.
        orders = [chance.sample(self.people, len(self.people)) for _ in range(FRIENDS)]
        self.friends = dict(zip(self.people, zip(*orders, strict=True), strict=True))
        self.changed = chance.sample(self.people, _CHANGED)
        self.premises: list[str] = []
        self._load()

    def _rounds(self, numbers: range) -> Iterator[dict[str, Any]]:
        for number in numbers:
            for person in self.people[2 * number : 2 * number + 2]:
                yield from (_belief(person, "knows", friend) for friend in self.friends[person])
            yield _belief(f"fan {number}", "likes", HUB)
            yield _belief(f"fan {number}", "held", f"ticket {number}", valid_to=CHANGED_AT)
            yield _grain("event", subject=BUSY, content=f"restarted host{number}")
            yield _grain("event", content=f"note {number} on host{number}")

    def _load(self) -> None:
        db, step, half = self.db, _BATCH // _GRAINS_A_ROUND, self.rounds // 2
        db.add_batch([_belief(BUSY, "runs", "the fleet"), _belief(BUSY, "uses", "a pager")])

        def load(start: int, end: int) -> list[str]:
            for first in range(start, end, step):
                batch = db.add_batch(self._rounds(range(first, min(first + step, end))))
            return batch

        self.batch_before_midway = load(0, half)
        self.midway_ms = _between_writes()
        load(half, self.rounds)
        self.known_midway = 2 + half * (_GRAINS_A_ROUND - 1)
        for person in self.changed:
            home = {"subject": f"home of {person}", "relation": "is_in", "object": "Paris"}
            self.premises.append(first_home := db.add("belief", home))
            db.supersede(first_home, {"object": "Rome", "valid_from": CHANGED_AT})
            db.add("reasoning", {"premises": [first_home], "conclusion": "speaks French"})

    def within(self, person: str, hops: int) -> set[str]:
        """Those reached by following `knows` forwards."""
        reached = {person}
        for _ in range(hops):
            reached |= {friend for one in reached for friend in self.friends[one]}
        return reached


def _between_writes() -> int:
    time.sleep(0.002)
    now_ms = time.time_ns() // 1_000_000
    time.sleep(0.002)
    return now_ms
