"""One namespace's vectors in memory, searched exactly."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from grainmesh_node.storage.records import Model
from grainmesh_node.vectors.stored import Entry

_GONE, _SUPERSEDED, _CURRENT = 0, 1, 2
_GROWTH = 1.25
_COPY_COST = 4  # copying a row and scoring it, against scoring it in place
_BISECTION_COST = 8  # finding one seq, against testing one row
_SORTED_WHOLE = 256  # scores; of more, the best are picked out first
_OVERHEAD_BYTES = 1024  # the Python objects, which outweigh a namespace of a few short vectors


class _Rows(NamedTuple):
    seqs: NDArray[np.int64]
    standings: NDArray[np.int8]
    vectors: NDArray[np.float32]  # of length 1, with spare rows after the last seq's
    lowest: int  # of the standings
    chunked: bool = False  # whether any grain has several rows, which follow each other
    rising: bool = False  # whether each seq is above the last

    def among(self, wanted: Collection[int]) -> NDArray[np.intp]:
        """The rows of those seqs, in order."""
        asked = np.fromiter(wanted, np.int64, len(wanted))
        if not (self.rising and len(asked) * _BISECTION_COST < len(self.seqs)):
            return np.flatnonzero(np.isin(self.seqs, asked))
        asked.sort()
        rows = self.seqs[:-1].searchsorted(asked)
        return rows[self.seqs[rows] == asked]


class Matrix:
    """One thread at a time changes it, and any may search it meanwhile without a lock.

    A change replaces `_rows` whole. It writes in place only to spare rows and to those it removes.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.searched_at = -math.inf
        vectors = np.empty((0, model.dimensions), np.float32)
        self._rows = _Rows(np.empty(0, np.int64), np.empty(0, np.int8), vectors, _CURRENT)

    @property
    def size_bytes(self) -> int:
        return size_bytes(len(self._rows.vectors), self.model)

    def change(self, entries: Iterable[Entry]) -> None:
        """A grain keeps the vectors that it has: under one model, they never change."""
        latest = {entry[0]: entry for entry in entries}
        if not latest:
            return
        seqs, standings, vectors, *_ = self._rows
        if len(seqs) and min(latest) <= seqs.max():
            standings = standings.copy()
            rows = np.flatnonzero(np.isin(seqs, list(latest)) & (standings != _GONE))
            for row in rows:
                _, chunks, current = latest[int(seqs[row])]
                standings[row] = _SUPERSEDED + current if chunks else _GONE
                if not chunks:
                    vectors[row] = 0
            for seq in set(seqs[rows].tolist()):
                del latest[seq]
        if new := [(seq, v, current) for seq, chunks, current in latest.values() for v in chunks]:
            if len(seqs) + len(new) > len(vectors):
                kept = np.flatnonzero(standings)
                room = max(len(kept) + len(new), int(len(kept) * _GROWTH))
                larger = np.empty((room, self.model.dimensions), np.float32)
                vectors.take(kept, axis=0, out=larger[: len(kept)], mode="clip")
                seqs, standings, vectors = seqs[kept], standings[kept], larger
            owners, given, currents = zip(*new, strict=True)
            block = np.frombuffer(b"".join(given), "<f4").reshape(len(new), -1)
            lengths = np.sqrt(np.vecdot(block, block))
            np.divide(block, lengths[:, None], out=vectors[len(seqs) : len(seqs) + len(new)])
            seqs = np.concatenate((seqs, owners))
            standings = np.concatenate((standings, np.array(currents, np.int8) + _SUPERSEDED))
        lowest, rising = int(standings.min(initial=_CURRENT)), bool((seqs[1:] > seqs[:-1]).all())
        chunked = not rising and bool((seqs[1:] == seqs[:-1]).any())
        self._rows = _Rows(seqs, standings, vectors, lowest, chunked, rising)

    def search(
        self, vector: bytes, limit: int, among: Collection[int] | None, with_superseded: bool
    ) -> list[tuple[int, float]]:
        seqs, standings, vectors, lowest, chunked, _ = held = self._rows
        vectors = vectors[: len(seqs)]
        needed = _SUPERSEDED if with_superseded else _CURRENT
        rows = None
        if among is not None or lowest < needed:
            if among is None:
                rows = np.flatnonzero(standings >= needed)
            else:
                rows = held.among(among)
                rows = rows[standings[rows] >= needed]
            seqs = seqs[rows]
            if len(rows) * _COPY_COST < len(vectors):
                vectors, rows = vectors[rows], None
        query = np.frombuffer(vector, "<f4")
        # A matrix product would wake BLAS's threads, and wait milliseconds if their core is busy.
        scores = np.vecdot(vectors, query / math.sqrt(query.dot(query)))
        if rows is not None:
            scores = scores[rows]
        if chunked and len(seqs):
            firsts = np.flatnonzero(np.append(True, seqs[1:] != seqs[:-1]))
            seqs, scores = seqs[firsts], np.maximum.reduceat(scores, firsts)
        if len(seqs) > max(limit, _SORTED_WHOLE):
            best = scores.argpartition(-limit)[-limit:]
            seqs, scores = seqs[best], scores[best]
        order = scores.argsort()[: -limit - 1 : -1]
        return list(zip(seqs[order].tolist(), scores[order].tolist(), strict=True))


def size_bytes(rows: int, model: Model) -> int:
    return _OVERHEAD_BYTES + rows * (4 * model.dimensions + 9)
