"""All the terms of one small namespace, in a few flat arrays that NumPy scores directly."""

import struct
import threading
from array import array
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from grainmesh_node.text.segments import K1, Document, damping, idf, spell

# Up to here, reading every term takes less time than asking tantivy.
MAX_DOCUMENTS = 4096
MAX_TERMS = 65_536

_GONE, _SUPERSEDED, _CURRENT = 0, 1, 2
_OVERHEAD_BYTES = 700
_QUERY_TERMS_AT_ONCE = 16


class _Scope(NamedTuple):
    """The documents that a search covers."""

    documents: int
    seqs: NDArray[np.int64]
    dampings: NDArray[np.float64]  # infinite for a row that is left out, which then scores 0


class Postings:
    """A document is a row. One that is removed keeps its row, and a new version gets another."""

    def __init__(self) -> None:
        self._terms = bytearray()  # Python's 64-bit hashes, which hold only within this process
        self._rows = bytearray()  # of each term, in 16 bits
        self._seqs = array("q")
        self._lengths = array("d")
        self._standings = bytearray()
        self._lock = threading.Lock()  # an array cannot grow while NumPy looks at it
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
            row, terms = len(self._seqs), doc.terms.replace(spell(doc.tenant, ""), "").split()
            if row >= MAX_DOCUMENTS or len(self._terms) // 8 + len(terms) > MAX_TERMS:
                return False
            self._terms += struct.pack(f"{len(terms)}q", *map(hash, terms))
            self._rows += row.to_bytes(2, "little") * len(terms)
            self._seqs.append(seq)
            self._lengths.append(doc.length)
            self._standings.append(_CURRENT if doc.current else _SUPERSEDED)
            self.size_bytes += 10 * len(terms) + 17
            return True

    def search(
        self, terms: list[str], limit: int, among: Collection[int] | None, with_superseded: bool
    ) -> tuple[list[tuple[int, float]], dict[str, float]]:
        """As `TextIndex.search`."""
        least = _SUPERSEDED if with_superseded else _CURRENT
        with self._lock:
            scope = self._scopes.get(least) or self._scope(least)
            if not scope.documents:
                return [], {}
            scores, rarities = self._score(terms[:_QUERY_TERMS_AT_ONCE], scope)
            for start in range(_QUERY_TERMS_AT_ONCE, len(terms), _QUERY_TERMS_AT_ONCE):
                more = self._score(terms[start : start + _QUERY_TERMS_AT_ONCE], scope)
                scores, rarities = scores + more[0], rarities + more[1]
        if among is not None:
            scores *= np.isin(scope.seqs, np.fromiter(among, np.int64, len(among)))
        rows = scores.nonzero()[0]
        best = scores[rows]
        if len(rows) > 2 * limit:
            rows = rows[best >= np.sort(best)[-limit]]
            best = scores[rows]
        seqs = scope.seqs[rows]
        order = np.lexsort((seqs, best))[: -limit - 1 : -1]
        hits = list(zip(seqs[order].tolist(), best[order].tolist(), strict=True))
        return hits, dict(zip(terms, rarities, strict=True))

    def _scope(self, least: int) -> _Scope:
        wanted, lengths = np.array(self._standings, np.uint8) >= least, np.array(self._lengths)
        total = lengths[wanted].sum()
        documents = int(wanted.sum()) if total else 0
        dampings = np.where(wanted, damping(lengths, total / documents if total else 1), np.inf)
        scope = self._scopes[least] = _Scope(documents, np.array(self._seqs, np.int64), dampings)
        return scope

    def _score(self, terms: list[str], scope: _Scope) -> tuple[NDArray[np.float64], list[float]]:
        """All terms take each step together, since a call to NumPy costs more than its work."""
        hashes, size = np.frombuffer(self._terms, np.int64), len(scope.seqs)
        matches = hashes == np.array([[hash(term)] for term in terms])
        which, at = np.divmod(matches.ravel().nonzero()[0], len(hashes))
        cells = which * size + np.frombuffer(self._rows, "<u2").take(at)
        counts = np.bincount(cells, minlength=len(terms) * size).reshape(-1, size).astype(float)
        shares = counts / (counts + scope.dampings)
        rarities = [idf(int(np.count_nonzero(row)), scope.documents) for row in shares]
        shares *= np.array([[rarity * (K1 + 1)] for rarity in rarities])
        return np.add.reduce(shares), rarities
