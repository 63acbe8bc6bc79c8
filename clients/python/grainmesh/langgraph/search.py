"""One search of a store: Grainmesh ranks, and LangGraph's filter has the last word."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from langgraph.store.base import SearchItem, SearchOp

from grainmesh.langgraph import filters, items
from grainmesh.langgraph.space import Space, batches
from grainmesh_api.calls import Hits
from grainmesh_api.grain import Grain
from grainmesh_api.limits import MAX_PAGE_RESULTS

_DEEPEN_BY = 10


class Search:
    def __init__(self, space: Space, op: SearchOp, question: dict[str, Any] | None) -> None:
        """`question` has the arguments of a recall that say what to rank by."""
        self._space = space
        self._op = op
        self._question = question or {}
        self._wanted = op.offset + op.limit
        self._test = filters.test_of(op.filter or {})
        self._where = items.under(op.namespace_prefix) | filters.narrowing(op.filter or {})

    def run(self) -> list[SearchItem]:
        """The items that have a score, best first, and then the others, newest first."""
        if not self._op.limit:
            return []
        ranked = self._ranked() if self._question else {}
        others = (item for grain, item in self._matches() if _key(grain) not in ranked)
        return list(islice(chain(ranked.values(), others), self._op.offset, self._wanted))

    def _matches(self) -> Iterator[tuple[Grain, SearchItem]]:
        whole = self._op.filter or self._question
        for grain in self._space.db.scan(
            where=self._where | items.WITH_VALUE,
            page_size=min(max(self._wanted, 100 if whole else 1), MAX_PAGE_RESULTS),
            namespace=self._space.name,
        ):
            if self._test((item := items.item_of(grain)).value):
                yield grain, item

    def _ranked(self) -> dict[str, SearchItem]:
        k = self._wanted
        while k <= MAX_PAGE_RESULTS:
            hits = self._recall(self._where, k)
            ranked = self._items_of(hits)
            if len(ranked) >= self._wanted or len(hits) < k:
                return ranked
            k *= _DEEPEN_BY
        return self._ranked_in_groups()

    def _ranked_in_groups(self) -> dict[str, SearchItem]:
        """A recall gives 1,000 hits at most, so the matches are scored that many at a time."""
        sizes = ((_key(grain), grain.fields[items.TEXTS]) for grain, _ in self._matches())
        best: list[tuple[str, SearchItem]] = []
        for group in batches(sizes, lambda sized: (sized[1], 0)):
            where = {"entity_id": {"in": [key for key, _ in group]}}
            best += self._items_of(self._recall(where, MAX_PAGE_RESULTS)).items()
            best = sorted(best, key=lambda pair: -(pair[1].score or 0))[: self._wanted]
        return dict(best)

    def _recall(self, where: dict[str, Any], k: int) -> Hits:
        return self._space.db.recall(where=where, k=k, namespace=self._space.name, **self._question)

    def _items_of(self, hits: Hits) -> dict[str, SearchItem]:
        scores: dict[str, float] = {}
        for grain, score in hits:
            scores.setdefault(_key(grain), score)
        grains = {_key(grain): grain for grain, _ in hits if items.ITEM in grain.fields}
        if missing := [key for key in scores if key not in grains]:
            where = {"entity_id": {"in": missing}} | items.WITH_VALUE
            found = self._space.db.scan(where=where, namespace=self._space.name)
            grains |= {_key(grain): grain for grain in found}
        ranked = (
            (key, items.item_of(grains[key], s)) for key, s in scores.items() if key in grains
        )
        return {key: item for key, item in ranked if self._test(item.value)}


def _key(grain: Grain) -> str:
    return str(grain.fields["entity_id"])
