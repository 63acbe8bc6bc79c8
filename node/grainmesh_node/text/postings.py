"""All the terms of one small namespace, in a few flat arrays that NumPy scores directly."""

import threading
from array import array
from collections.abc import Collection

import numpy as np

from grainmesh_node.text.segments import Document, gain, idf

# Up to here, reading every term takes less time than asking tantivy.
MAX_DOCUMENTS = 4096
MAX_TERMS = 65_536

_GONE, _SUPERSEDED, _CURRENT = 0, 1, 2
_OVERHEAD_BYTES = 700
_QUERY_TERMS_AT_ONCE = 16


class Postings:
    """A document is a row. One that is removed keeps its row, and a new version gets another."""

    def __init__(self) -> None:
        self._terms = bytearray()  # 64-bit hashes
        self._rows = bytearray()  # of each term, in 16 bits
        self._seqs = array("q")
        self._lengths = array("d")
        self._standings = bytearray()
        self._lock = threading.Lock()  # an array cannot grow while NumPy looks at it
        self._last_seq = 0
        self.searched_at = 0.0

    @property
    def size_bytes(self) -> int:
        return _OVERHEAD_BYTES + len(self._terms) + len(self._rows) + 17 * len(self._seqs)

    def put(self, seq: int, doc: Document | None) -> bool:
        """False if the namespace has outgrown this form."""
        with self._lock:
            if seq <= self._last_seq:
                for row in np.flatnonzero(np.frombuffer(self._seqs, np.int64) == seq).tolist():
                    self._standings[row] = _GONE
            self._last_seq = max(self._last_seq, seq)
            if doc is None:
                return True
            row = len(self._seqs)
            if row >= MAX_DOCUMENTS or len(self._terms) + len(doc.hashes) > 8 * MAX_TERMS:
                return False
            self._terms += doc.hashes
            self._rows += row.to_bytes(2, "little") * (len(doc.hashes) // 8)
            self._seqs.append(seq)
            self._lengths.append(doc.length)
            self._standings.append(_CURRENT if doc.current else _SUPERSEDED)
            return True

    def search(
        self, terms: list[str], limit: int, among: Collection[int] | None, with_superseded: bool
    ) -> tuple[list[tuple[int, float]], float]:
        """As `TextIndex.search`."""
        with self._lock:
            return self._search(terms, limit, among, _SUPERSEDED if with_superseded else _CURRENT)

    def _search(
        self, terms: list[str], limit: int, among: Collection[int] | None, least: int
    ) -> tuple[list[tuple[int, float]], float]:
        hashes, rows = np.frombuffer(self._terms, np.int64), np.frombuffer(self._rows, "<u2")
        seqs, lengths = np.frombuffer(self._seqs, np.int64), np.frombuffer(self._lengths)
        size, wanted = len(seqs), None
        if _GONE in self._standings or (least == _CURRENT and _SUPERSEDED in self._standings):
            wanted = (np.frombuffer(self._standings, np.uint8) >= least).nonzero()[0]
            seqs, lengths = seqs[wanted], lengths[wanted]
        if not (total_length := lengths.sum()):
            return [], 0.0
        scores, full_match = np.zeros(len(seqs)), 0.0
        for start in range(0, len(terms), _QUERY_TERMS_AT_ONCE):
            found = (rows[hashes == hash(t)] for t in terms[start : start + _QUERY_TERMS_AT_ONCE])
            counts = np.array([np.bincount(at, minlength=size) for at in found], np.float64)
            if wanted is not None:
                counts = counts[:, wanted]
            rarities = [idf(np.count_nonzero(of_term), len(seqs)) for of_term in counts]
            gains = gain(counts, lengths, total_length / len(seqs))
            for rarity, of_term in zip(rarities, gains, strict=True):
                scores += rarity * of_term
            full_match += sum(rarities)
        if among is not None:
            scores *= np.isin(seqs, np.fromiter(among, np.int64, len(among)))
        floor = np.partition(scores, -limit)[-limit] if limit < len(scores) else 0
        best = (scores >= floor if floor else scores).nonzero()[0]
        seqs, scores = seqs[best], scores[best]
        order = np.lexsort((seqs, scores))[: -limit - 1 : -1]
        return list(zip(seqs[order].tolist(), scores[order].tolist(), strict=True)), full_match
