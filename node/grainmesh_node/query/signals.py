"""Scores the best matches again, by what the search indexes cannot see.

Only grains that the call may return take part, read from the call's own snapshot. Every signal is
on a fixed scale, so scores of different namespaces compare.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from operator import itemgetter

import msgspec
import numpy as np
from numpy.typing import NDArray

from grainmesh_api.codec import created_ms
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.schema import COMMON
from grainmesh_node.query.conversation import REACH, Conversations, session_of
from grainmesh_node.query.fusion import KEYWORD_WEIGHT, VECTOR_WEIGHT, Matches
from grainmesh_node.query.question import Question
from grainmesh_node.query.scoring import Relevance
from grainmesh_node.text import analysis, dates
from grainmesh_node.text.dates import DAY_MS, Span
from grainmesh_node.text.forms import keyword_text
from grainmesh_node.text.identifiers import has_identifier
from grainmesh_node.text.segments import gain

IDENTIFIER_WEIGHT, DATE_WEIGHT, SUBJECT_WEIGHT, WHEN_WEIGHT = 0.3, 0.3, 0.15, 0.1

# How much of an event's match goes to the one so many places after it. An answer follows its
# question, so more goes forwards than backwards.
SHARES = {1: 0.9, 2: 0.7, -1: 0.6, -2: 0.4}
SESSION_SHARE = 0.25  # of the best cosine in the session
WIDENED = 20  # the best matches, whose neighbours become candidates

# What is told soon after a date is often about it, and a day begins earlier east of UTC.
NEAR_DATE, DATE_HALF_LIFE_MS, EARLIEST_ZONE_MS = 0.6, 7 * DAY_MS, 14 * 3_600_000

_LONG_TURN_TERMS = 100  # a longer event has many terms by chance
_READ_CHARS = 4000
_MAX_SUBJECT_CHARS = 200
_GAP = (0,) * REACH  # no grain has this seq, so it keeps two runs of events apart
_SUBJECT, _VALID_FROM = COMMON.fields["subject"].key, COMMON.fields["valid_from"].key

Column = NDArray[np.float64]  # a row for each candidate


class Wording(msgspec.Struct, gc=False):
    """The start of a grain's text, kept with the decoded grain."""

    terms: str  # each between spaces
    weight: float  # of each term: 1 unless the text is long
    whole: bool
    tells_when: bool | None = None  # once it was asked


_UNREAD = Wording("", 0.0, whole=False)


def may_matter(question: Question, best: Iterable[Grain]) -> bool:
    """False if the query and its best matches give no signal anything to go by."""
    if question.identifiers or question.spans or question.asks_when:
        return True
    terms = frozenset(question.terms)
    return any(session_of(grain) or _is_named(grain, terms) for grain in best)


class Signals:
    def __init__(
        self,
        question: Question,
        admitted: Callable[[int], Grain | None],
        conversations: Conversations,
        cosines_of: Callable[[list[int]], dict[int, float]] | None,
    ) -> None:
        """Without `cosines_of`, nothing is ranked by vectors."""
        self._question = question
        self._admitted = admitted
        self._conversations = conversations
        self._cosines_of = cosines_of

    def rank(self, seeds: Sequence[int], matches: Matches) -> Relevance:
        """Scores the seeds, which come best first, and the events around the best of them."""
        runs = self._runs(seeds[:WIDENED])
        seqs = list(dict.fromkeys(chain(seeds, *runs)))
        grains = list(filter(None, map(self._admitted, seqs)))
        sessions = list(map(session_of, grains))
        shares = matches.scale * np.array(list(matches.rarities.values()))
        terms, keyword = _keywords(seqs, grains, sessions, matches, shares)
        cosines = self._cosines(seqs, matches)
        parts = {"keyword": KEYWORD_WEIGHT * keyword, "vector": VECTOR_WEIGHT * cosines}
        if any(sessions):
            parts["context"] = _context(_lenders(seqs, runs), sessions, terms, shares, cosines)
        parts |= self._named(grains)

        def explain(seq: int) -> dict[str, float]:
            values = ((name, float(column[seqs.index(seq)])) for name, column in parts.items())
            return {name: value for name, value in values if value or name in ("keyword", "vector")}

        scores = np.sum(list(parts.values()), axis=0)
        rows = np.argsort(-scores, kind="stable")
        if not self._cosines_of:
            rows = rows[keyword[rows] > 0]  # by keywords alone, a hit has at least one of them
        ranking = zip(np.array(seqs)[rows].tolist(), scores[rows].tolist(), strict=True)
        return Relevance(ranking, explain, matches.complete)

    def _runs(self, seeds: Sequence[int]) -> list[list[int]]:
        return [
            self._conversations.around(seq, grain, session)
            for seq in seeds
            if (grain := self._admitted(seq)) and (session := session_of(grain))
        ]

    def _cosines(self, seqs: list[int], matches: Matches) -> Column:
        cosines = matches.cosines
        if self._cosines_of:
            cosines = cosines | self._cosines_of([seq for seq in seqs if seq not in cosines])
        return np.array([cosines.get(seq, 0.0) for seq in seqs])

    def _named(self, grains: list[Grain]) -> dict[str, Column]:
        """What each grain earns for the subject, dates and identifiers that the query names."""
        question, terms = self._question, frozenset(self._question.terms)
        parts = {"subject": SUBJECT_WEIGHT * np.array([_is_named(g, terms) for g in grains])}
        if question.spans:
            parts["date"] = DATE_WEIGHT * _closeness(grains, question.spans)
        if question.asks_when:
            parts["when"] = WHEN_WEIGHT * np.array([_tells_when(grain) for grain in grains])
        if wanted := question.identifiers:
            texts = (_text(grain).lower() for grain in grains)
            had = [sum(has_identifier(text, each) for each in wanted) for text in texts]
            parts["identifier"] = IDENTIFIER_WEIGHT * np.array(had) / len(wanted)
        return parts


def _keywords(
    seqs: list[int],
    grains: list[Grain],
    sessions: list[str | None],
    matches: Matches,
    shares: Column,
) -> tuple[Column, Column]:
    """How much each grain has of each term, and its match as a share of a full one.

    BM25 favours short texts, but a short turn is seldom the one that says most. So a turn counts
    by which terms it has. That also stands in for the BM25 of a grain that the index left out.
    """
    bm25 = matches.scale * np.array([matches.bm25.get(seq, np.nan) for seq in seqs])
    unlisted = np.isnan(bm25)
    is_turn = np.array(list(map(bool, sessions)))
    read = (is_turn | (unlisted & (matches.keyword_floor > 0))).tolist()
    wordings = [_wording(g) if wanted else _UNREAD for g, wanted in zip(grains, read, strict=True)]
    terms = (
        _has_terms(wordings, list(matches.rarities))
        * np.array([w.weight for w in wordings])[:, None]
    )
    covered = np.vecdot(terms, shares)
    by_terms = is_turn & (unlisted | np.array([wording.whole for wording in wordings]))
    others = np.where(unlisted, np.minimum(covered, matches.scale * matches.keyword_floor), bm25)
    return terms, np.where(by_terms, covered, others)


def _has_terms(wordings: list[Wording], terms: list[str]) -> Column:
    has = np.zeros((len(wordings), len(terms)))
    if len(terms) <= analysis.FEW_TERMS:
        spaced = [f" {term} " for term in terms]
        has.flat[:] = [term in wording.terms for wording in wordings for term in spaced]
    else:
        columns = {term: column for column, term in enumerate(terms)}
        for row, wording in zip(has, wordings, strict=True):
            row[[columns[term] for term in columns.keys() & wording.terms.split()]] = 1
    return has


def _lenders(seqs: list[int], runs: list[list[int]]) -> NDArray[np.intp]:
    """For each distance in SHARES, the row of each grain's neighbour there, or else its own."""
    row_of = {seq: row for row, seq in enumerate(seqs)}
    rows = np.array([row_of.get(seq, -1) for run in runs for seq in (*run, *_GAP)], np.intp)
    lenders = np.tile(np.arange(len(seqs)), (len(SHARES), 1))
    for at_distance, distance in zip(lenders, SHARES, strict=True):
        earlier, later = rows[: -abs(distance)], rows[abs(distance) :]
        both = np.minimum(earlier, later) >= 0
        takers, givers = (later, earlier) if distance > 0 else (earlier, later)
        at_distance[takers[both]] = givers[both]
    return lenders


def _context(
    lenders: NDArray[np.intp],
    sessions: list[str | None],
    terms: Column,
    shares: Column,
    cosines: Column,
) -> Column:
    """Neighbours only make up for what an event lacks, so repeating a word earns nothing, and a
    conversation cannot outscore a grain that matches as well by itself.
    """
    lent = np.array(list(SHARES.values()))[:, None]
    more_terms = (lent[:, :, None] * terms[lenders] - terms).max(0).clip(0)
    nearer = (lent * (cosines[lenders] - cosines)).max(0).clip(0)
    in_order = sorted(zip(cosines.tolist(), sessions, strict=True), key=itemgetter(0))
    best = {session: cosine for cosine, session in in_order if session}
    session_best = np.array([best[session] if session else -1.0 for session in sessions])
    nearer += SESSION_SHARE * (session_best - cosines - nearer).clip(0)
    context: Column = KEYWORD_WEIGHT * np.vecdot(more_terms, shares) + VECTOR_WEIGHT * nearer
    return context


def _text(grain: Grain) -> str:
    return keyword_text(grain.blob[2], shared_payload(grain))


def _tells_when(grain: Grain) -> bool:
    wording = _wording(grain)
    if wording.tells_when is None:
        wording.tells_when = dates.tells_when(_text(grain)[:_READ_CHARS])
    return wording.tells_when


def _wording(grain: Grain) -> Wording:
    wording: Wording | None = grain.forms.wording
    if wording is None:
        text = _text(grain)
        terms = analysis.terms(text[:_READ_CHARS])
        length = len(terms) * max(len(text), _READ_CHARS) // _READ_CHARS
        weight = gain(1, length, _LONG_TURN_TERMS) if length > _LONG_TURN_TERMS else 1.0
        wording = Wording(f" {' '.join(terms)} ", weight, len(text) <= _READ_CHARS)
        grain.forms.wording = wording
    return wording


def _is_named(grain: Grain, terms: frozenset[str]) -> bool:
    """Whether the query has every telling word of the grain's subject."""
    named: frozenset[str] | None = grain.forms.subject_terms
    if named is None:
        subject = shared_payload(grain).get(_SUBJECT)
        readable = type(subject) is str and len(subject) <= _MAX_SUBJECT_CHARS
        named = frozenset(analysis.query_terms(str(subject)) if readable else ())
        grain.forms.subject_terms = named
    return bool(named) and named <= terms


def _closeness(grains: list[Grain], spans: list[Span]) -> Column:
    """Of when each grain was made, or of when it began to hold, to the nearest span."""
    times = []
    for grain in grains:
        payload = shared_payload(grain)
        made_ms, valid_from = created_ms(grain.blob, payload), payload.get(_VALID_FROM)
        times.append((made_ms, valid_from if type(valid_from) is int else made_ms))
    starts, ends = np.array(spans, float).T[:, :, None, None]
    early, late = starts - np.array(times, float), np.array(times, float) - ends
    near = NEAR_DATE * 0.5 ** (late.clip(0, 100 * DATE_HALF_LIFE_MS) / DATE_HALF_LIFE_MS)
    near *= (early <= EARLIEST_ZONE_MS) & (near > 0.01)
    closeness: Column = np.where((early <= 0) & (late < 0), 1.0, near).max((0, 2))
    return closeness
