"""Walks structural indexes, and their unions and intersections, newest first."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable
from heapq import heapreplace
from itertools import cycle

from grainmesh_node.storage.database import Snapshot

END = b"\xff" * 16  # after every position


class Cursor(ABC):
    __slots__ = ()

    @abstractmethod
    def seek(self, position: bytes) -> bytes:
        """The first position not before that one, or END. Calls never go back."""

    def run(self, position: bytes) -> list[bytes]:
        """That position, and as many of the next as are at hand."""
        return [self.seek(position)]


class Range(Cursor):
    """The positions under one index term, read a few at a time."""

    __slots__ = ("_ahead", "_prefix", "_read_ahead", "_snapshot")

    def __init__(self, snapshot: Snapshot, prefix: bytes, read_ahead: int) -> None:
        self._snapshot = snapshot
        self._prefix = prefix
        self._read_ahead = read_ahead
        self._ahead: list[bytes] = []

    def seek(self, position: bytes) -> bytes:
        at = bisect_left(self._ahead, position)
        if at < len(self._ahead):
            return self._ahead[at]
        self._ahead = self._snapshot.suffixes(self._prefix, position, self._read_ahead)
        if len(self._ahead) < self._read_ahead:
            self._ahead.append(END)
        return self._ahead[0]

    def run(self, position: bytes) -> list[bytes]:
        first = self.seek(position)
        return self._ahead[bisect_left(self._ahead, first) :]


class Listed(Cursor):
    def __init__(self, positions: Iterable[bytes]) -> None:
        self._positions = [*sorted(set(positions)), END]

    def seek(self, position: bytes) -> bytes:
        return self._positions[bisect_left(self._positions, position, hi=len(self._positions) - 1)]


class Union(Cursor):
    def __init__(self, cursors: list[Cursor]) -> None:
        self._cursors = cursors
        self._heads = [(b"", number) for number in range(len(cursors))]
        self._heads.append((END, -1))

    def seek(self, position: bytes) -> bytes:
        while (head := self._heads[0])[0] < position or not head[0]:
            heapreplace(self._heads, (self._cursors[head[1]].seek(position), head[1]))
        return head[0]

    def run(self, position: bytes) -> list[bytes]:
        first, heads = self.seek(position), self._heads
        is_alone = first != END and heads[1][0] == heads[2][0] == END
        return self._cursors[heads[0][1]].run(first) if is_alone else [first]


class _Watcher(Cursor):
    def __init__(self, on_seek: Callable[[], None]) -> None:
        self._on_seek = on_seek

    def seek(self, position: bytes) -> bytes:
        self._on_seek()
        return position


class Intersection(Cursor):
    """Each cursor leaps to where the last one stopped, so the rarest sets the cost."""

    def __init__(self, cursors: list[Cursor]) -> None:
        self._cursors = cursors

    def watch(self, on_round: Callable[[], None]) -> None:
        self._cursors.append(_Watcher(on_round))

    def seek(self, position: bytes) -> bytes:
        agreeing = 0
        for cursor in cycle(self._cursors):
            found = cursor.seek(position)
            agreeing = agreeing + 1 if found == position else 1
            position = found
            if agreeing == len(self._cursors) or found == END:
                break
        return position


class Difference(Cursor):
    def __init__(self, kept: Cursor, dropped: Cursor) -> None:
        self._kept = kept
        self._dropped = dropped

    def seek(self, position: bytes) -> bytes:
        while (found := self._kept.seek(position)) != END and self._dropped.seek(found) == found:
            position = found + b"\0"
        return found


def union(cursors: list[Cursor]) -> Cursor:
    return cursors[0] if len(cursors) == 1 else Union(cursors)


def intersection(cursors: list[Cursor]) -> Cursor:
    return cursors[0] if len(cursors) == 1 else Intersection(cursors)
