"""Replays a journal, to know what each read would have answered after any number of changes."""

from bisect import bisect_right
from collections import defaultdict
from operator import itemgetter

from grainmesh_bench.faults.checker.placement import Placement
from grainmesh_bench.faults.history import Change

Question = tuple[str, str]
Answer = str | int | tuple[str, ...]

ABSENT, CURRENT = "absent", "current"  # a superseded grain's state is its successor's address
COUNT: Question = ("count", "")

_AT_FIRST: dict[str, Answer] = {"grain": ABSENT, "forgotten": False, "group": (), "count": 0}


class States:
    """A position is a number of changes. None lies within a write, so no read may see half."""

    def __init__(self, journal: list[Change], placement: Placement) -> None:
        self.problems: list[tuple[str, str]] = []
        self.grains: dict[str, str] = {}  # the state of each, at the end
        self._contents = placement.contents
        self._timelines: dict[Question, list[tuple[int, Answer]]] = {}
        self._groups: dict[str, set[str]] = defaultdict(set)
        self._count = 0
        ends = {i: c.end for c in placement.commits for i in range(c.start, c.end)}
        for index, change in enumerate(journal):
            self._apply(change, ends.get(index, index + 1))

    def _apply(self, change: Change, position: int) -> None:
        address, before = change.hash, self.grains.get(change.hash)
        if change.kind == "added":
            after, rule = CURRENT, "doubled write" if before else ""
        elif change.kind == "superseded":
            after, rule = change.successor or "", "" if before == CURRENT else "two winners"
        else:
            after, rule = ABSENT, "doubled write" if before in (None, ABSENT) else ""
            self._note(("forgotten", address), position, True)
        if rule:
            self.problems.append((rule, f"{change} befell a grain whose state was {before}"))
        self.grains[address] = after
        self._note(("grain", address), position, after)
        self._count += (after == CURRENT) - (before == CURRENT)
        self._note(COUNT, position, self._count)
        if content := self._contents.get(address):
            members = self._groups[content.group]
            (members.add if after == CURRENT else members.discard)(address)
            self._note(("group", content.group), position, tuple(sorted(members)))

    def _timeline(self, question: Question) -> list[tuple[int, Answer]]:
        return self._timelines.setdefault(question, [(0, _AT_FIRST[question[0]])])

    def _note(self, question: Question, position: int, answer: Answer) -> None:
        timeline = self._timeline(question)
        if timeline[-1][0] == position:
            timeline.pop()
        timeline.append((position, answer))

    def _step_at(self, question: Question, position: int) -> int:
        return bisect_right(self._timeline(question), position, key=itemgetter(0)) - 1

    def answer_at(self, question: Question, position: int) -> Answer:
        return self._timeline(question)[self._step_at(question, position)][1]

    def earliest(self, question: Question, answer: Answer, floor: int) -> int | None:
        """The first position from `floor` on at which the question has this answer."""
        timeline = self._timeline(question)
        steps = range(self._step_at(question, floor), len(timeline))
        return next((max(timeline[i][0], floor) for i in steps if timeline[i][1] == answer), None)
