"""Scores the best matches again, by what the search indexes cannot see.

Only grains that the call may return take part, read from the call's own snapshot. Every signal is
on a fixed scale, so scores of different namespaces compare.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import chain

import numpy as np

from grainmesh_api.codec import created_ms
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.schema import COMMON
from grainmesh_node.query import wording
from grainmesh_node.query.context import Context
from grainmesh_node.query.conversation import Conversations, session_of
from grainmesh_node.query.fusion import KEYWORD_WEIGHT, VECTOR_WEIGHT, Matches
from grainmesh_node.query.question import Question
from grainmesh_node.query.scoring import Relevance
from grainmesh_node.query.wording import UNREAD, Column, Mask, named_subject, wording_of
from grainmesh_node.text.dates import DAY_MS, Span
from grainmesh_node.text.identifiers import has_identifier

IDENTIFIER_WEIGHT, DATE_WEIGHT, SUBJECT_WEIGHT, WHEN_WEIGHT = 0.3, 0.3, 0.15, 0.1

WIDENED = 20  # the best matches, whose neighbours become candidates

# A name fills much of a short turn, so "Thanks, Ann!" is near every question about Ann.
NAME_COSINE, SHORT_TURN_TERMS = 0.25, 30

# What is told soon after a date is often about it, and a day begins earlier east of UTC.
NEAR_DATE, DATE_HALF_LIFE_MS, EARLIEST_ZONE_MS = 0.6, 7 * DAY_MS, 14 * 3_600_000

_VALID_FROM = COMMON.fields["valid_from"].key


def may_matter(question: Question, best: Iterable[Grain]) -> bool:
    """False if the query and its best matches give no signal anything to go by."""
    if question.identifiers or question.spans or question.asks_when:
        return True
    terms = frozenset(question.terms)
    return any(session_of(grain) or named_subject(grain, terms) for grain in best)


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
        is_turn = np.array(list(map(bool, sessions)))
        wordings = [
            wording_of(grain) if session or seq not in matches.bm25 else UNREAD
            for seq, grain, session in zip(seqs, grains, sessions, strict=True)
        ]
        terms = wording.term_weights(wordings, list(matches.rarities))
        shares = matches.scale * np.array(list(matches.rarities.values()))
        whole = np.array([each.whole for each in wordings])
        keyword = _keyword(seqs, matches, np.vecdot(terms, shares), is_turn, whole)
        cosines = self._cosines(seqs, matches)
        asked = frozenset(self._question.terms)
        subjects = [named_subject(grain, asked) for grain in grains]
        parts = {
            "keyword": KEYWORD_WEIGHT * keyword,
            "vector": VECTOR_WEIGHT * cosines,
            "subject": SUBJECT_WEIGHT * np.array(list(map(bool, subjects))),
        }
        if any(sessions):
            names = frozenset().union(*subjects)
            has_name = is_turn & terms[:, [term in names for term in matches.rarities]].any(1)
            shortness = 1 - np.array([each.length for each in wordings]) / SHORT_TURN_TERMS
            by_name = np.maximum(np.minimum(NAME_COSINE * shortness * has_name, cosines), 0)
            context = Context(seqs, runs, [each.asks for each in wordings])
            parts["brevity"] = -VECTOR_WEIGHT * by_name
            parts["context"] = KEYWORD_WEIGHT * np.vecdot(context.more_of(terms), shares)
            parts["context"] += VECTOR_WEIGHT * context.nearer(cosines - by_name)
        parts |= self._asked_for(grains)

        def explain(seq: int) -> dict[str, float]:
            values = ((name, float(column[seqs.index(seq)])) for name, column in parts.items())
            return {name: value for name, value in values if value or name in ("keyword", "vector")}

        scores = reduce(np.add, parts.values())
        rows = (-scores).argsort(kind="stable")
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

    def _asked_for(self, grains: list[Grain]) -> dict[str, Column]:
        """What each grain earns for the times and identifiers in the query."""
        question, parts = self._question, {}
        if question.spans:
            parts["date"] = DATE_WEIGHT * _closeness(grains, question.spans)
        if question.asks_when:
            parts["when"] = WHEN_WEIGHT * np.array(list(map(wording.tells_when, grains)))
        if wanted := question.identifiers:
            had = np.zeros(len(grains))
            for row, text in enumerate(map(wording.lower_text, grains)):
                for each in wanted:
                    if each in text and has_identifier(text, each):
                        had[row] += 1
            parts["identifier"] = IDENTIFIER_WEIGHT * had / len(wanted)
        return parts


def _keyword(
    seqs: list[int], matches: Matches, covered: Column, is_turn: Mask, whole: Mask
) -> Column:
    """Each grain's match as a share of a full one.

    BM25 favours short texts, but a short turn is seldom the one that says most. So a turn counts
    by which terms it has. That also stands in for the BM25 of a grain that the index left out.
    """
    bm25 = matches.scale * np.array([matches.bm25.get(seq, np.nan) for seq in seqs])
    unlisted = np.isnan(bm25)
    others = np.where(unlisted, np.minimum(covered, matches.scale * matches.keyword_floor), bm25)
    return np.where(np.logical_and(is_turn, np.logical_or(unlisted, whole)), covered, others)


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
