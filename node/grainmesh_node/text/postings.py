"""All the terms of one small namespace, in a few sorted arrays that NumPy scores directly."""

import threading
from array import array
from collections import Counter
from collections.abc import Collection
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from grainmesh_node.text.segments import K1, Document, damping, idf, spell

# Up to here, sorting in a write and searching take less time than asking tantivy.
MAX_DOCUMENTS = 4096
MAX_TERMS = 65_536

_GONE, _SUPERSEDED, _CURRENT = 0, 1, 2
_OVERHEAD_BYTES = 1500
_POSTING_BYTES, _ROW_BYTES = 14, 33
_SORTED_WHOLE = 128  # matches; of more, the best are picked out first


class _Scope(NamedTuple):
    """The documents that a search covers."""

    documents: int
    seqs: NDArray[np.int64]
    dampings: NDArray[np.float64]  # infinite for a row that is left out, which then scores 0


class Postings:
    """A document is a row. One that is removed keeps its row, and a new version gets another."""

    def __init__(self) -> None:
        # A posting is a term, a row and how often the row has it, and they are sorted by term.
        self._terms = np.empty(0, np.int64)  # Python's hashes, which hold only within this process
        self._rows = np.empty(0, np.uint16)
        self._counts = np.empty(0, np.float32)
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
            counted, (terms, rows, counts) = Counter(words), self._unsorted
            terms.extend(map(hash, counted))
            rows.extend([row] * len(counted))
            counts.extend(counted.values())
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
        if among is not None:
            scores *= np.isin(scope.seqs, np.fromiter(among, np.int64, len(among)))
        rows = scores.nonzero()[0]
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
        terms, rows, counts = self._unsorted
        if terms:
            every = np.concatenate((self._terms, terms))
            order = every.argsort(kind="stable")  # one pass over what is sorted already
            self._terms = every.take(order)
            self._rows = np.concatenate((self._rows, rows)).take(order)
            self._counts = np.concatenate((self._counts, counts)).take(order)
            del terms[:], rows[:], counts[:]

    def _score(self, terms: list[str], scope: _Scope) -> tuple[NDArray[np.float64], list[float]]:
        """All terms take each step together, since a call to NumPy costs more than its work."""
        wanted, find = np.array(list(map(hash, terms))), self._terms.searchsorted
        runs = list(map(slice, find(wanted).tolist(), find(wanted, "right").tolist(), strict=True))
        rows = np.concatenate([self._rows[run] for run in runs], dtype=np.intp)
        counts = np.concatenate([self._counts[run] for run in runs], dtype=float)
        shares = counts / (counts + scope.dampings[rows])
        matching = sizes = [run.stop - run.start for run in runs]
        if scope.documents < len(scope.seqs):
            bounds = pairwise(accumulate(sizes, initial=0))
            matching = [int(np.count_nonzero(shares[start:end])) for start, end in bounds]
        rarities = [idf(count, scope.documents) for count in matching]
        shares *= np.array([rarity * (K1 + 1) for rarity in rarities]).repeat(sizes)
        return np.bincount(rows, shares, len(scope.seqs)).astype(float, copy=False), rarities
