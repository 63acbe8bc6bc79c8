"""All the terms of one small namespace, in a few sorted arrays that NumPy scores directly."""

import threading
from array import array
from collections.abc import Collection, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from grainmesh_node.text.segments import K1, Document, damping, idf, spell

# Up to here a search takes less time than asking tantivy, and a load about a second.
MAX_DOCUMENTS = 32_768
MAX_TERMS = 524_288

_GONE, _SUPERSEDED, _CURRENT = 0, 1, 2
_OVERHEAD_BYTES = 1500
_POSTING_BYTES, _ROW_BYTES = 14, 33
# A search after a write sorts the recent postings again, so past both bounds they are settled.
_MAX_RECENT, _MAX_RECENT_SHARE = 512, 1 / 32
_SORTED_WHOLE = 128  # matches; of more, the best are picked out first


class _Run(NamedTuple):
    """Postings in order of term. Each tells how often a row has the term."""

    terms: NDArray[np.int64]  # Python's hashes, which hold only within this process
    rows: NDArray[np.uint16]
    counts: NDArray[np.float32]

    def merged(self, terms: ArrayLike, rows: ArrayLike, counts: ArrayLike) -> _Run:
        every = np.concatenate((self.terms, terms))
        order = every.argsort(kind="stable")  # one pass over what is sorted already
        return _Run(
            every.take(order),
            np.concatenate((self.rows, rows)).take(order),
            np.concatenate((self.counts, counts)).take(order),
        )

    def spans(self, terms: NDArray[np.int64]) -> Iterator[slice]:
        find = self.terms.searchsorted
        return map(slice, find(terms).tolist(), find(terms, "right").tolist(), strict=True)


_EMPTY = _Run(np.empty(0, np.int64), np.empty(0, np.uint16), np.empty(0, np.float32))


class _Scope(NamedTuple):
    """The documents that a search covers."""

    documents: int
    seqs: NDArray[np.int64]
    dampings: NDArray[np.float64]  # infinite for a row that is left out, which then scores 0


class Postings:
    """A document is a row. One that is removed keeps its row, and a new version gets another."""

    def __init__(self) -> None:
        self._settled = self._recent = _EMPTY
        self._unsorted = array("q"), array("H"), array("f")
        self._words = 0
        self._seqs = array("q")
        self._lengths = array("d")
        self._standings = bytearray()
        self._lock = threading.Lock()
        self._last_seq = 0
        self._scopes: dict[int, _Scope] = {}  # by the least standing, until the next change
        self.size_bytes = _OVERHEAD_BYTES
        self.searched_at = 0.0

    def put(self, seq: int, doc: Document | None) -> bool:
        """False if the namespace has outgrown this form."""
        with self._lock:
            self._scopes.clear()
            if seq <= self._last_seq:
                for row in np.flatnonzero(np.frombuffer(self._seqs, np.int64) == seq).tolist():
                    self._standings[row] = _GONE
            self._last_seq = max(self._last_seq, seq)
            if doc is None:
                return True
            row, words = len(self._seqs), doc.terms.replace(spell(doc.tenant, ""), "").split()
            if row >= MAX_DOCUMENTS or self._words + len(words) > MAX_TERMS:
                return False
            self._words += len(words)
            counted, (terms, rows, counts) = dict.fromkeys(words, 1) | doc.repeats, self._unsorted
            terms.fromlist(list(map(hash, counted)))
            rows.fromlist([row] * len(counted))
            counts.fromlist(list(counted.values()))
            self._seqs.append(seq)
            self._lengths.append(doc.length)
            self._standings.append(_CURRENT if doc.current else _SUPERSEDED)
            self.size_bytes += _POSTING_BYTES * len(counted) + _ROW_BYTES
            return True

    def prepare(self) -> None:
        """Does the work that the next search would begin with."""
        with self._lock:
            self._scope(_CURRENT)

    def search(
        self, terms: list[str], limit: int, among: Collection[int] | None, with_superseded: bool
    ) -> tuple[list[tuple[int, float]], dict[str, float]]:
        """As `TextIndex.search`."""
        least = _SUPERSEDED if with_superseded else _CURRENT
        with self._lock:
            scope = self._scopes.get(least) or self._scope(least)
            if not (scope.documents and terms):
                return [], {}
            scores, rarities = self._score(terms, scope)
        rows = (scores > 0).nonzero()[0]
        if among is not None:
            rows = rows[np.isin(scope.seqs[rows], np.fromiter(among, np.int64, len(among)))]
        best = scores[rows]
        if len(rows) > max(limit, _SORTED_WHOLE):
            rows = rows[best >= np.partition(best, -limit)[-limit]]
            best = scores[rows]
        seqs = scope.seqs[rows]
        order = np.lexsort((seqs, best))[: -limit - 1 : -1]
        hits = list(zip(seqs[order].tolist(), best[order].tolist(), strict=True))
        return hits, dict(zip(terms, rarities, strict=True))

    def _scope(self, least: int) -> _Scope:
        self._sort()
        wanted, lengths = np.array(self._standings, np.uint8) >= least, np.array(self._lengths)
        total = lengths[wanted].sum()
        documents = int(wanted.sum()) if total else 0
        dampings = np.where(wanted, damping(lengths, total / documents if total else 1), np.inf)
        scope = self._scopes[least] = _Scope(documents, np.array(self._seqs, np.int64), dampings)
        return scope

    def _sort(self) -> None:
        if self._unsorted[0]:
            self._recent = self._recent.merged(*self._unsorted)
            for column in self._unsorted:
                del column[:]
        if len(self._recent.terms) > max(_MAX_RECENT, len(self._settled.terms) * _MAX_RECENT_SHARE):
            self._settled, self._recent = self._settled.merged(*self._recent), _EMPTY

    def _score(self, terms: list[str], scope: _Scope) -> tuple[NDArray[np.float64], list[float]]:
        """All terms take each step together, since a call to NumPy costs more than its work."""
        wanted = np.array(list(map(hash, terms)))
        runs = [run for run in (self._settled, self._recent) if run is not _EMPTY]
        each_rows, each_counts, sizes = [], [], []
        for spans in zip(*[run.spans(wanted) for run in runs], strict=True):
            size = 0
            for run, span in zip(runs, spans, strict=True):
                each_rows.append(run.rows[span])
                each_counts.append(run.counts[span])
                size += span.stop - span.start
            sizes.append(size)
        rows = np.concatenate(each_rows, dtype=np.intp)
        counts = np.concatenate(each_counts, dtype=float)
        shares, matching = counts / (counts + scope.dampings[rows]), sizes
        if scope.documents < len(scope.seqs):
            bounds = pairwise(accumulate(sizes, initial=0))
            matching = [int(np.count_nonzero(shares[start:end])) for start, end in bounds]
        rarities = [idf(count, scope.documents) for count in matching]
        shares *= np.array([rarity * (K1 + 1) for rarity in rarities]).repeat(sizes)
        return np.bincount(rows, shares), rarities
