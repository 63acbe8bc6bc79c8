"""Scores the best matches again, by what the search indexes cannot see.

Only grains that the call may return take part, read from the call's own snapshot. Every signal is
on a fixed scale, so scores of different namespaces compare.
"""

from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter

import msgspec

from grainmesh_api.codec import created_ms
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.schema import COMMON
from grainmesh_node.query.conversation import Conversations, session_of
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
_PARTS = ("keyword", "vector", "context", "subject", "date", "when", "identifier")
_SUBJECT, _VALID_FROM = COMMON.fields["subject"].key, COMMON.fields["valid_from"].key


class Wording(msgspec.Struct, gc=False):
    """The start of a grain's text, kept with the decoded grain."""

    terms: str  # each between spaces
    weight: float  # of each term: 1 unless the text is long
    whole: bool


class _Candidate(msgspec.Struct, gc=False):
    grain: Grain
    session: str | None
    cosine: float
    terms: list[float]  # how much it has of each of the query's
    keyword: float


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
        self._terms = frozenset(question.terms)
        self._admitted = admitted
        self._conversations = conversations
        self._cosines_of = cosines_of

    def rank(self, seeds: Sequence[int], matches: Matches) -> Relevance:
        """Scores the seeds, which come best first, and the events around the best of them."""
        grains = {seq: grain for seq in seeds if (grain := self._admitted(seq))}
        lenders = self._lenders(grains)
        grains |= {s: grain for s in lenders if s not in grains and (grain := self._admitted(s))}
        shares = [matches.scale * rarity for rarity in matches.rarities.values()]
        candidates = self._candidates(grains, matches, shares)
        sessions: dict[str | None, float] = {}
        for candidate in candidates.values():
            if candidate.session:
                best = sessions.get(candidate.session, candidate.cosine)
                sessions[candidate.session] = max(best, candidate.cosine)
        parts: dict[int, tuple[float, ...]] = {}
        for seq, own in candidates.items():
            # By keywords alone, a hit has at least one of them.
            if own.keyword or self._cosines_of:
                context = 0.0
                if own.session:
                    lent = [(candidates[s], share) for s, share in lenders.get(seq, {}).items()]
                    context = _context(own, lent, shares, sessions[own.session])
                matched = KEYWORD_WEIGHT * own.keyword, VECTOR_WEIGHT * own.cosine, context
                parts[seq] = matched + self._named(own.grain)

        def explain(seq: int) -> dict[str, float]:
            named = zip(_PARTS, parts[seq], strict=True)
            return {name: value for name, value in named if value or name in _PARTS[:2]}

        ranking = [(seq, sum(values)) for seq, values in parts.items()]
        ranking.sort(key=itemgetter(1), reverse=True)
        return Relevance(ranking, explain, matches.complete)

    def _lenders(self, seeds: dict[int, Grain]) -> dict[int, dict[int, float]]:
        """For each event, its neighbours with the share of their match that it gets."""
        lenders: dict[int, dict[int, float]] = {}
        for seq, grain in list(seeds.items())[:WIDENED]:
            if session := session_of(grain):
                run = self._conversations.around(seq, grain, session)
                for at, taker in enumerate(run):
                    lent = lenders.setdefault(taker, {})
                    for distance, share in SHARES.items():
                        if 0 <= at - distance < len(run):
                            lent[run[at - distance]] = share
        return lenders

    def _candidates(
        self, grains: dict[int, Grain], matches: Matches, shares: list[float]
    ) -> dict[int, _Candidate]:
        cosines = matches.cosines
        if self._cosines_of:
            cosines = cosines | self._cosines_of([seq for seq in grains if seq not in cosines])
        spaced = [f" {term} " for term in matches.rarities]
        candidates = {}
        for seq, grain in grains.items():
            session, bm25 = session_of(grain), matches.bm25.get(seq)
            terms: list[float] = []
            keyword = matches.scale * (matches.keyword_floor if bm25 is None else bm25)
            if session or (bm25 is None and keyword):
                wording = _wording(grain)
                terms = [wording.weight if term in wording.terms else 0.0 for term in spaced]
                covered = sum(map(float.__mul__, terms, shares))
                if not session:
                    keyword = min(keyword, covered)
                elif wording.whole or bm25 is None:
                    # BM25 favours short texts, but a short turn is seldom the one that says much.
                    keyword = covered
            candidates[seq] = _Candidate(grain, session, cosines.get(seq, 0.0), terms, keyword)
        return candidates

    def _named(self, grain: Grain) -> tuple[float, float, float, float]:
        """What the grain earns for the subject, dates and identifiers that the query names."""
        question = self._question
        subject = SUBJECT_WEIGHT if _is_named(grain, self._terms) else 0.0
        date = DATE_WEIGHT * _closeness(grain, question.spans) if question.spans else 0.0
        when = identifier = 0.0
        if question.asks_when or question.identifiers:
            text = keyword_text(grain.blob[2], shared_payload(grain))
            if question.asks_when and dates.tells_when(text[:_READ_CHARS]):
                when = WHEN_WEIGHT
            if wanted := question.identifiers:
                text = text.lower()
                had = sum(has_identifier(text, each) for each in wanted)
                identifier = IDENTIFIER_WEIGHT * had / len(wanted)
        return subject, date, when, identifier


def _context(
    own: _Candidate, lent: list[tuple[_Candidate, float]], shares: list[float], session_best: float
) -> float:
    """Neighbours only make up for what an event lacks, so repeating a word earns nothing, and a
    conversation cannot outscore a grain that matches as well by itself.
    """
    terms, cosine = own.terms, own.cosine
    for other, share in lent:
        if other.keyword:
            terms = [max(a, share * b) for a, b in zip(terms, other.terms, strict=True)]
        cosine = max(cosine, own.cosine + share * (other.cosine - own.cosine))
    cosine += SESSION_SHARE * (session_best - cosine)
    gained = sum([s * (a - b) for s, a, b in zip(shares, terms, own.terms, strict=True)])
    return KEYWORD_WEIGHT * gained + VECTOR_WEIGHT * (cosine - own.cosine)


def _wording(grain: Grain) -> Wording:
    wording: Wording | None = grain.forms.wording
    if wording is None:
        text = keyword_text(grain.blob[2], shared_payload(grain))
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


def _closeness(grain: Grain, spans: list[Span]) -> float:
    """Of when the grain was made, or of when it began to hold."""
    payload, best = shared_payload(grain), 0.0
    times = [created_ms(grain.blob, payload)]
    if type(valid_from := payload.get(_VALID_FROM)) is int:
        times.append(valid_from)
    for time_ms in times:
        for start, end in spans:
            if start <= time_ms < end:
                return 1.0
            if time_ms >= start - EARLIEST_ZONE_MS:
                best = max(best, NEAR_DATE * 0.5 ** (max(time_ms - end, 0) / DATE_HALF_LIFE_MS))
    return best if best > 0.01 else 0.0
