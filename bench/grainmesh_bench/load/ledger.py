"""What one client process knows that it wrote to a namespace, to ask for and check against."""

import random
from collections import Counter
from dataclasses import dataclass


@dataclass(slots=True)
class Known:
    serial: int
    text: str
    created_at: int
    subject: str | None  # of a belief; an event has none
    address: str = ""
    successor: str | None = None


class Sample:
    """A bounded set of grains. When it is full, a new one takes a random one's place."""

    def __init__(self, capacity: int, chance: random.Random) -> None:
        self._grains: list[Known] = []
        self._capacity = capacity
        self._chance = chance

    def __len__(self) -> int:
        return len(self._grains)

    def put(self, grain: Known) -> None:
        if len(self._grains) < self._capacity:
            self._grains.append(grain)
        else:
            self._grains[self._chance.randrange(self._capacity)] = grain

    def pick(self) -> Known:
        return self._chance.choice(self._grains)

    def take(self) -> Known:
        grains, at = self._grains, self._chance.randrange(len(self._grains))
        grains[at], grains[-1] = grains[-1], grains[at]
        return grains.pop()


class Ledger:
    def __init__(self, namespace: str, capacity: int, chance: random.Random) -> None:
        self.namespace = namespace
        self.grains = Sample(capacity, chance)
        self.events = Sample(capacity, chance)  # never superseded, so recall must find them
        self.beliefs = Sample(capacity, chance)  # current, and no agent is superseding them
        self.beliefs_about: Counter[str] = Counter()
        self.newest_about: dict[str, int] = {}
        self.stored = 0
        self.unsure = 0

    def sending(self, grains: int) -> None:
        """Until it is acknowledged, a write may or may not be in the store."""
        self.unsure += grains

    def added(self, grain: Known) -> None:
        self.unsure -= 1
        self.stored += 1
        if grain.subject:
            self.beliefs_about[grain.subject] += 1
        self._remember(grain)

    def superseded(self, old: Known, new: Known) -> None:
        old.successor = new.address
        self._remember(new)

    def _remember(self, grain: Known) -> None:
        self.grains.put(grain)
        if subject := grain.subject:
            self.beliefs.put(grain)
            self.newest_about[subject] = max(self.newest_about.get(subject, 0), grain.created_at)
        else:
            self.events.put(grain)
