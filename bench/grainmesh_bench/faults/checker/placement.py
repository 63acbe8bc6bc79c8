"""Ties each write to its changes in the journal, and each change to exactly one write."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from grainmesh_bench.faults.history import WRITES, Change, Content, Operation, Record

Label = tuple[str, str]  # a change's kind, with the token of an added grain or else its address


class Commit(NamedTuple):
    """A write and its changes, which are `journal[start:end]`."""

    operation: Operation
    start: int
    end: int


def _labels(write: Operation) -> list[Label]:
    """The changes that a write makes if it takes effect."""
    added = [("added", content.token) for content in write.contents]
    if write.kind == "supersede":
        return [*added, ("superseded", write.target)]
    return [("forgotten", write.target)] if write.kind == "forget" else added


class Placement:
    def __init__(self, record: Record) -> None:
        self.problems: list[tuple[str, str]] = []
        self.commits: list[Commit] = []
        self.contents: dict[str, Content] = {}  # by address
        self._journal, self._held = record.journal, record.held
        writes = [op for op in record.operations if op.kind in WRITES]
        writes.sort(key=lambda write: write.invoked_ms)
        # Nothing is left of a forgotten grain, but only one with a known address gets forgotten.
        for write in writes:
            if write.outcome == "ok":
                self.contents.update(zip(write.hashes, write.contents, strict=False))
        self.contents.update((address, held.content) for address, held in record.held.items())
        self._labels = [self._label(change) for change in self._journal]
        self._places: dict[Label, list[int]] = defaultdict(list)
        for index, label in enumerate(self._labels):
            self._places[label].append(index)
        self._makers: dict[int, Operation] = {}
        for write in (w for w in writes if w.outcome == "ok"):
            self._place_acknowledged(write)
        # Of writes that look alike, the earliest takes the earliest place: none can do better.
        for write in (w for w in writes if w.outcome == "unknown"):
            self._place_unknown(write)
        self._explain_leftovers(writes)

    def written(self) -> Iterator[tuple[Operation, list[str]]]:
        """Each write that took effect, with the addresses of its grains."""
        for write, start, end in self.commits:
            yield write, [c.hash for c in self._journal[start:end] if c.kind == "added"]

    def _label(self, change: Change) -> Label:
        content = self.contents.get(change.hash) if change.kind == "added" else None
        return change.kind, content.token if content else change.hash

    def _place_acknowledged(self, write: Operation) -> None:
        labels = _labels(write)
        if len(write.hashes) != len(write.contents):
            self.problems.append(("wrong reply", f"not one address for each grain: {write}"))
            return
        places = [
            next((i for i in self._places[label] if self._journal[i].hash == address), None)
            for label, address in zip(labels, (*write.hashes, write.target), strict=False)
        ]
        found = [place for place in places if place is not None]
        rival = next((self._makers[place] for place in found if place in self._makers), None)
        if not found:
            self.problems.append(("lost write", f"the journal has nothing of {write}"))
        elif rival or len(set(found)) < len(found):
            rule = "merged twins" if write.kind == "add" else "two winners"
            self.problems.append((rule, f"one change for {write} and {rival or 'itself'}"))
        elif places != list(range(found[0], found[0] + len(labels))):
            self.problems.append(("torn write", f"the changes of {write} are at {places}"))
        else:
            self._commit(write, found[0], found[-1] + 1)

    def _place_unknown(self, write: Operation) -> None:
        labels = _labels(write)
        for start in self._places[labels[0]]:
            end, first = start + len(labels), self._held.get(self._journal[start].hash)
            if write.contents and first and first.vector != write.vector:
                continue  # twins look alike but for their vectors
            if self._labels[start:end] == labels and not self._makers.keys() & range(start, end):
                return self._commit(write, start, end)
        return None

    def _commit(self, write: Operation, start: int, end: int) -> None:
        self.commits.append(Commit(write, start, end))
        self._makers.update(dict.fromkeys(range(start, end), write))
        first, last = self._journal[start], self._journal[end - 1]
        if write.kind == "supersede" and last.successor != first.hash:
            self.problems.append(("two winners", f"{write} won, but the journal has {last}"))

    def _explain_leftovers(self, writes: list[Operation]) -> None:
        authors = {label: write for write in writes for label in _labels(write)}
        for index, label in enumerate(self._labels):
            if index in self._makers:
                continue
            author = authors.get(label)
            if author is None:
                rule = "phantom write"
            elif any(place in self._makers for place in self._places[label]):
                rule = "doubled write"
            else:
                rule = "refused write" if author.outcome == "failed" else "torn write"
            evidence = f"no call accounts for change {index}, {self._journal[index]}; see {author}"
            self.problems.append((rule, evidence))
