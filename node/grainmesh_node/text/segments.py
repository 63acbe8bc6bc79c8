"""The committed part of the keyword index: tantivy's files, and searching them."""

import json
import math
import shutil
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from heapq import heappushpop
from pathlib import Path
from typing import Any

import msgspec
import tantivy
from tantivy import Occur, Query

from grainmesh_node.text.analysis import FEW_TERMS
from grainmesh_node.text.checksums import damaged_files

K1, B = 1.2, 0.75  # tantivy's own, which it does not let us set

_BOOKMARK = "bookmark"
_SPARE_HITS = 8
_MAX_SPARE_HITS = 50_000  # bounds a query's time where mean lengths are far apart
_MAX_KEPT_SIZES = 100_000
_MIN_POSTINGS_KEPT = 200  # fewer are quick to count again
_FILTER_BITS = 16  # of a summary, which has the seq, the length in one byte, and then these
_LOOPED_TERMS = 100  # up to here, a loop is quicker than a Counter
_WRITER_BYTES = 48_000_000


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
    builder.add_text_field("tenant", tokenizer_name="raw", index_option="basic")
    builder.add_unsigned_field("seq", indexed=True)
    builder.add_unsigned_field("length", fast=True)
    # tantivy does not tell how often a hit has a term, so the counts above one are kept beside it.
    builder.add_bytes_field("repeats", stored=True)
    # Reading a column costs the same for one hit as for many, so all that a hit needs is in one.
    builder.add_unsigned_field("summary", fast=True)
    builder.add_bytes_field(_BOOKMARK, stored=True)
    return builder.build()


_SCHEMA = _schema()
_encode = msgspec.json.encode


def _term(field: str, value: str | int) -> Query:
    return Query.term_query(_SCHEMA, field, value, "freq" if field == "terms" else "basic")


def _seqs(seqs: Collection[int]) -> Query:
    return Query.term_set_query(_SCHEMA, "seq", list(seqs))


def _bits(terms: Iterable[str]) -> int:
    """A small Bloom filter, which spares reading the repeats of most hits."""
    bits = 0
    for term in terms:
        bits |= 1 << zlib.crc32(term.encode()) % _FILTER_BITS
    return bits


def idf(matching: int, documents: int) -> float:
    return math.log(1 + (max(documents - matching, 0) + 0.5) / (matching + 0.5))


def damping(length: Any, mean_length: float) -> Any:
    """For one length, or an array of them."""
    return K1 * (1 - B + B * length / mean_length)


def gain(count: int, length: int, mean_length: float) -> float:
    """What a term that occurs `count` times adds to a document's score, before its idf."""
    return float((K1 + 1) * count / (count + damping(length, mean_length)))


def rounded_length(length: int) -> int:
    """The length as tantivy holds it in one byte: exact up to 40, then to four binary digits."""
    if length <= 40:
        return length
    shift = (length - 24).bit_length() - 4
    return 24 + ((length - 24) >> shift << shift)


_LENGTHS = sorted({rounded_length(24 + (top << shift)) for shift in range(24) for top in range(16)})
_LENGTHS[:0] = range(24)
_LENGTH_CODES = {length: code for code, length in enumerate(_LENGTHS)}


class Document(msgspec.Struct, gc=False):
    seq: int
    tenant: str
    current: bool
    terms: str  # each as `^tenant` + term + space, so that no term is found within another
    length: int
    repeats: dict[str, int]  # by term, without its tenant, the counts above one


Update = tuple[str, int, Document | None, bool]  # namespace, seq, what it now is, is it new


def spell(tenant: str, term: str) -> str:
    return f"^{tenant}{term}"


def document(seq: int, tenant: str, current: bool, terms: list[str]) -> Document:
    lead = spell(tenant, "")
    spelled = lead + f" {lead}".join(terms) + " " if terms else ""
    return Document(seq, tenant, current, spelled, rounded_length(len(terms)), _repeats_in(terms))


def _repeats_in(terms: list[str]) -> dict[str, int]:
    if len(terms) > _LOOPED_TERMS:
        return {term: count for term, count in Counter(terms).items() if count > 1}
    repeats: dict[str, int] = {}
    if len(unseen := set(terms)) < len(terms):
        for term in terms:
            if term in unseen:
                unseen.remove(term)
            else:
                repeats[term] = repeats.get(term, 1) + 1
    return repeats


class Segments:
    """The index's files and their writer. One thread at a time."""

    def __init__(self, folder: Path, *, fresh: bool) -> None:
        if fresh:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        elif damaged := damaged_files(folder):
            raise ValueError(f"{damaged[0]} is damaged")
        self._index = tantivy.Index(_SCHEMA, str(folder))
        self._index.config_reader(reload_policy="manual")
        self._writer: tantivy.IndexWriter | None = None
        self._lock_file = folder / ".tantivy-writer.lock"

    def _open_writer(self) -> tantivy.IndexWriter:
        # A writer starts threads and takes memory, which a store that is only read does not need.
        if self._writer is None:
            # The data folder's own lock keeps others out. This one may linger in a child process
            # that was forked while the last writer was open.
            self._lock_file.unlink(missing_ok=True)
            self._writer = self._index.writer(_WRITER_BYTES, 1)
        return self._writer

    def add(self, doc: Document) -> None:
        added = tantivy.Document()
        added.add_text("terms", doc.terms)
        added.add_text("tenant", doc.tenant)
        added.add_unsigned("seq", doc.seq)
        added.add_unsigned("length", doc.length)
        summary = (doc.seq << 8 | _LENGTH_CODES[doc.length]) << _FILTER_BITS
        if doc.repeats:
            summary |= _bits(doc.repeats)
            added.add_bytes("repeats", _encode(doc.repeats))
        added.add_unsigned("summary", summary)
        (self._writer or self._open_writer()).add_document(added)

    def delete(self, seq: int, tenants: list[str]) -> None:
        of_namespace = Query.boolean_query([(Occur.Should, _term("tenant", t)) for t in tenants])
        self._open_writer().delete_documents_by_query(
            Query.boolean_query([(Occur.Must, _term("seq", seq)), (Occur.Must, of_namespace)])
        )

    def commit(self, bookmark: bytes) -> None:
        """The bookmark is a document, so that it is committed with what it describes."""
        writer = self._open_writer()
        writer.delete_documents_by_term("terms", _BOOKMARK)
        marker = tantivy.Document()
        marker.add_text("terms", _BOOKMARK)
        marker.add_bytes(_BOOKMARK, bookmark)
        writer.add_document(marker)
        writer.commit()

    def searcher(self) -> Searcher:
        self._index.reload()
        return Searcher(self._index.searcher())

    def close(self) -> None:
        """Gives up the writer's lock on the folder, even if the writer has failed."""
        writer, self._writer = self._writer, None
        if writer:
            with suppress(ValueError):
                writer.wait_merging_threads()


class Searcher:
    """One commit. tantivy scores with statistics of the whole index; this undoes them."""

    def __init__(self, searcher: tantivy.Searcher) -> None:
        self._searcher = searcher
        self._sizes: dict[str, tuple[int, int]] = {}
        self._live: dict[str, dict[str, int]] = {}  # by tenant and term
        self.bookmark: bytes | None = None
        self._all_documents, self._all_mean_length = 1, 1.0
        marker = _term("terms", _BOOKMARK)
        for _, address in searcher.search(marker, 1, count=False).hits:
            self.bookmark = searcher.doc(address).get_first(_BOOKMARK)
            # Only an explanation tells which count and mean length tantivy scores with.
            _, rarity, saturation = json.loads(marker.explain(searcher, address).to_json())[
                "details"
            ]
            self._all_documents = round(rarity["details"][1]["value"])
            self._all_mean_length = saturation["details"][4]["value"]

    def has_measured(self, tenant: str) -> bool:
        return tenant in self._sizes

    def carry_over(self, last: Searcher, growth: dict[str, tuple[int, int] | None]) -> None:
        """Measuring a tenant reads all of its documents, so what the last commit knew is kept."""
        self._sizes = dict(last._sizes) if len(last._sizes) < _MAX_KEPT_SIZES else {}
        self._live = dict(last._live)
        for tenant, gained in growth.items():
            self._live.pop(tenant, None)
            if (size := self._sizes.pop(tenant, None)) and gained:
                self._sizes[tenant] = size[0] + gained[0], size[1] + gained[1]

    def size(self, tenant: str, without: Collection[int]) -> tuple[int, int]:
        """How many documents the tenant has beside those seqs, and their total length."""
        if tenant not in self._sizes:
            self._sizes[tenant] = self._measure(_term("tenant", tenant))
        documents, length = self._sizes[tenant]
        if not without:
            return documents, length
        both = [(Occur.Must, _term("tenant", tenant)), (Occur.Must, _seqs(without))]
        left_out = self._measure(Query.boolean_query(both))
        return documents - left_out[0], length - left_out[1]

    def _measure(self, query: Query) -> tuple[int, int]:
        request = {"length": {"stats": {"field": "length"}}}
        stats = self._searcher.aggregate(query, request)["length"]
        return stats["count"], round(stats["sum"])

    def seqs(self, tenant: str) -> set[int]:
        hits = self._searcher.search(_term("tenant", tenant), self.size(tenant, ())[0] + 1).hits
        found: list[Any] = self._searcher.fast_field_values("summary", [at for _, at in hits])
        return {summary >> _FILTER_BITS + 8 for summary in found}

    def postings(self, term: str) -> int:
        """How many documents have the term, counting deleted ones until they are merged away."""
        return self._searcher.doc_freq("terms", term)

    def live(self, tenant: str, term: str, postings: int) -> int:
        """How many of the term's postings are not deleted. Counting reads them all."""
        if postings < _MIN_POSTINGS_KEPT:
            return self._count(_term("terms", term))
        kept = self._live.setdefault(tenant, {})
        if term not in kept:
            kept[term] = self._count(_term("terms", term))
        return kept[term]

    def matching(self, term: str, among: Collection[int]) -> int:
        both = [(Occur.Must, _term("terms", term)), (Occur.Must, _seqs(among))]
        return self._count(Query.boolean_query(both))

    def _count(self, query: Query) -> int:
        unscored = Query.const_score_query(query, 0)
        count: int = self._searcher.search(unscored, 1, count=True).count  # type: ignore[attr-defined]
        return count

    def search(
        self,
        weights: list[tuple[str, str, int, float]],
        mean_length: float,
        limit: int,
        among: Collection[int] | None,
        without: Collection[int],
    ) -> dict[int, float]:
        """At least the best `limit` scores by seq, of those that are not in `without`.

        A weight is a term, its spelling for one tenant, its postings there, and its wanted idf.
        """
        boost = Query.boost_query
        should = [
            (Occur.Should, boost(_term("terms", spelled), wanted / self._idf(postings)))
            for _, spelled, postings, wanted in weights
        ]
        query = Query.boolean_query(should)
        if among is not None:
            only = Query.const_score_query(_seqs(among), 0)
            query = Query.boolean_query([(Occur.Must, query), (Occur.Must, only)])
        rarities = {term: wanted for term, _, _, wanted in weights}
        # The most by which the tenant's own mean length can raise a score of tantivy's.
        headroom = max(mean_length / self._all_mean_length, 1.0) * (1 - 1e-6)
        fetched, most = limit + _SPARE_HITS, limit + len(without) + _MAX_SPARE_HITS
        while True:
            hits = self._searcher.search(query, fetched, count=False).hits
            scores, settled = self._rescore(hits, rarities, mean_length, headroom, limit, without)
            if settled or len(hits) < fetched or fetched >= most:
                return scores
            fetched = min(fetched * 8, most)

    def _rescore(
        self,
        hits: list[tuple[float, tantivy.DocAddress]],
        rarities: dict[str, float],
        mean_length: float,
        headroom: float,
        limit: int,
        without: Collection[int],
    ) -> tuple[dict[int, float], bool]:
        """Swaps the index's mean length for the tenant's, and tells if no later hit can matter.

        That is one factor for the terms that occur once in a document; the others are put right.
        """
        summaries: list[Any] = self._searcher.fast_field_values("summary", [at for _, at in hits])
        all_mean, query_bits = self._all_mean_length, _bits(rarities)
        base, theirs, ours = 1 + K1 * (1 - B), K1 * B / all_mean, K1 * B / mean_length
        scores: dict[int, float] = {}
        best = [0.0] * limit  # a heap
        for (raw, address), summary in zip(hits, summaries, strict=True):
            if raw * headroom <= best[0]:
                return scores, True
            if (seq := summary >> _FILTER_BITS + 8) in without:
                continue
            length = _LENGTHS[summary >> _FILTER_BITS & 0xFF]
            factor = (base + theirs * length) / (base + ours * length)
            score = raw * factor
            if summary & query_bits:
                for term, count in self._repeats(address, rarities):
                    scored = factor * gain(count, length, all_mean)
                    score += rarities[term] * (gain(count, length, mean_length) - scored)
            scores[seq] = score
            heappushpop(best, score)
        return scores, False

    def _repeats(
        self, address: tantivy.DocAddress, terms: Collection[str]
    ) -> Iterator[tuple[str, int]]:
        """A long text has thousands, so the few that are wanted are looked for in place."""
        stored: Any = self._searcher.doc(address).get_first("repeats")
        if len(terms) > FEW_TERMS:
            counts: dict[str, int] = msgspec.json.decode(stored)
            yield from ((term, count) for term, count in counts.items() if term in terms)
            return
        for term in terms:
            if (at := stored.find(key := _encode(term) + b":")) >= 0:
                start = at + len(key)
                yield term, int(stored[start : stored.find(b",", start)])  # or up to the last "}"

    def _idf(self, postings: int) -> float:
        return idf(postings, self._all_documents)
