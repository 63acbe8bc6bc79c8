"""One search of one namespace: asks the indexes, and reads each hit through the filter."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from grainmesh_api.calls import Hits
from grainmesh_api.codec import LATEST_MS
from grainmesh_api.grain import Grain
from grainmesh_node.query import scoring, signals
from grainmesh_node.query.conversation import Conversations
from grainmesh_node.query.fusion import Matches, alone
from grainmesh_node.query.plan import Plan
from grainmesh_node.query.question import Question
from grainmesh_node.query.scoring import Ranking, Relevance, Weigher
from grainmesh_node.storage import indexes
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.storage.records import Model, NamespaceState
from grainmesh_node.text.index import TextIndex
from grainmesh_node.vectors.index import VectorIndex

_MIN_FUSION_DEPTH = 50
_DEEPEN_BY = 8
_CANDIDATES_A_HIT = 8  # listing a grain in an index costs about an eighth of testing it

_SAMPLED = 10  # the best matches, which tell whether any signal applies
_SPARE_SEEDS = 20
_DATED_SEEDS = 10
_MAX_DATED = 4096  # with more grains from a date, the best overall are likely to include some


class Sources(NamedTuple):
    texts: TextIndex
    vectors: VectorIndex
    model: Model | None
    latest: Callable[[NamespaceReader, NamespaceState], NamespaceState]


class Search:
    def __init__(
        self,
        sources: Sources,
        reader: NamespaceReader,
        state: NamespaceState,
        plan: Plan,
        question: Question,
    ) -> None:
        self._sources = sources
        self._reader = reader
        self._state = state
        self._plan = plan
        self._question = question
        self._with_superseded = plan.with_superseded
        self._tested: dict[int, Grain | None] = {}
        by_vector = question.vector and state.embedded_under(sources.model)[0]
        self._model = sources.model if by_vector else None

    def best(self, k: int, weigher: Weigher | None, explain: bool) -> Hits:
        """Digs deeper into the rankings until k grains pass the filter.

        Meanwhile it lists what the filter's indexes allow. If that list ends first, the search is
        confined to it, so a call costs about as much as the cheaper of the two ways.
        """
        reader, state, plan = self._reader, self._state, self._plan
        depth = k + weigher.spare if weigher else k
        if self._question.blended:
            depth = max(depth, _seed_count(k), _MIN_FUSION_DEPTH if self._model else 0)
        listing = plan.positions(reader, depth) if plan.narrows else None
        listed: set[int] = set()
        among: set[int] | None = None
        while True:
            if listing:
                room = depth * _CANDIDATES_A_HIT - len(listed)
                listed.update(more := [indexes.seq_at(place) for place in islice(listing, room)])
                if len(more) < room:
                    among, listing = listed, None
            if among is not None and not among:
                return Hits()
            relevance = self._relevance(k, depth, among)
            # The indexes may be newer than the snapshot, and have filed a grain as superseded
            # whose successor the snapshot lacks. Looking among those too finds it again.
            latest = self._sources.latest(reader, state)
            if latest.supersessions != state.supersessions and not self._with_superseded:
                self._with_superseded = True
                continue
            hits = scoring.best(relevance, self._admitted, k, weigher, explain)
            if len(hits) == k or relevance.complete:
                return hits
            depth *= _DEEPEN_BY

    def _admitted(self, seq: int) -> Grain | None:
        tested, reader = self._tested, self._reader
        if seq in tested:
            return tested[seq]
        grain = reader.grain_at(seq)
        tested[seq] = grain = grain if grain and self._plan.admits(reader, grain) else None
        return grain

    def _relevance(self, k: int, depth: int, among: Collection[int] | None) -> Relevance:
        question = self._question
        if not question.blended:
            if question.terms:
                return alone("keyword", self._by_keyword(depth, among)[0], depth)
            return alone("vector", self._by_vector(depth, among), depth)
        matches = self._matches(depth, among)
        sample = islice(filter(None, map(self._admitted, matches.order)), _SAMPLED)
        if not signals.may_matter(question, sample):
            return matches.relevance()
        seeds = self._first_admitted(matches, _seed_count(k))
        if not seeds or (len(seeds) < k and not matches.complete):
            return matches.relevance()  # too few, so the search goes deeper if it can
        if question.spans and (len(seeds) == _seed_count(k) or not matches.complete):
            seeds = self._with_dated(seeds, matches)
        conversations = Conversations(self._reader, self._admitted, self._plan.with_superseded)
        cosines_of = self._cosines_of if self._model else None
        ranker = signals.Signals(question, self._admitted, conversations, cosines_of)
        return ranker.rank(seeds, matches)

    def _first_admitted(self, matches: Matches, count: int) -> list[int]:
        return list(islice(filter(self._admitted, matches.order), count))

    def _with_dated(self, seeds: list[int], matches: Matches) -> list[int]:
        """Adds the best from the times that the query names, which may be far down overall."""
        among = set(islice(self._dated(), _MAX_DATED + 1))
        if not 0 < len(among) <= _MAX_DATED:
            return seeds
        dated = self._matches(2 * _DATED_SEEDS, among)
        matches.bm25 |= dated.bm25
        matches.cosines |= dated.cosines
        # Which of them get their neighbours depends on their place.
        best = self._first_admitted(dated, _DATED_SEEDS)
        return list(dict.fromkeys([*best[: _DATED_SEEDS // 2], *seeds, *best]))

    def _dated(self) -> Iterator[int]:
        for start_ms, end_ms in self._question.spans:
            newest = indexes.position(min(max(end_ms + signals.DATE_HALF_LIFE_MS, 0), LATEST_MS), 0)
            oldest = indexes.position(min(max(start_ms, 0), LATEST_MS), 0)
            places = self._plan.positions(self._reader, _MIN_FUSION_DEPTH, after=newest)
            yield from map(indexes.seq_at, takewhile(oldest.__ge__, places))

    def _matches(self, depth: int, among: Collection[int] | None) -> Matches:
        return Matches(*self._by_keyword(depth, among), self._by_vector(depth, among), depth)

    def _by_keyword(
        self, depth: int, among: Collection[int] | None
    ) -> tuple[Ranking, dict[str, float]]:
        return self._sources.texts.search(
            self._reader.name,
            self._question.terms,
            depth,
            among,
            with_superseded=self._with_superseded,
            has_deletions=bool(self._state.supersessions or self._state.forgotten),
        )

    def _by_vector(self, depth: int, among: Collection[int] | None) -> Ranking:
        name, model, vector = self._reader.name, self._model, self._question.vector
        if not (model and vector):
            return []
        return self._sources.vectors.search(
            name, model, vector, depth, among, with_superseded=self._with_superseded
        )

    def _cosines_of(self, seqs: list[int]) -> dict[int, float]:
        assert self._model and self._question.vector
        return self._sources.vectors.cosines(self._reader, self._model, self._question.vector, seqs)


def _seed_count(k: int) -> int:
    """The same for every k up to the default, so that a short answer begins a longer one."""
    return max(k, _SAMPLED) + _SPARE_SEEDS
