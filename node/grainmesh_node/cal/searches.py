"""The matches of a search, as many as the stages after it draw."""

from collections.abc import Iterator

from grainmesh_api import limits
from grainmesh_api.calls import Hit, Mode, Selection
from grainmesh_api.filters import Condition
from grainmesh_node.cal.program import Find, narrowed
from grainmesh_node.cal.reading import MAX_READ_BYTES, NARROW, Reading
from grainmesh_node.cal.syntax import LIMIT, Mistake, Node

MAX_HELD = 10_000  # the matches of a search, or the rows of an operand or a subquery

_DEEPEN_BY = 10
_FIRST_RELATED = 100


def takes_the_related(find: Find, wanted: int | None, embeds: bool) -> bool:
    """By meaning every grain matches a little, so to need all the matches is to need a bound."""
    return embeds and wanted is None and find.least_score is None and find.mode in (None, "hybrid")


class Search:
    def __init__(self, reading: Reading, at: Node, selection: Selection, text: str) -> None:
        self._reading, self._at, self._selection, self._text = reading, at, selection, text

    def related(self, explain: bool) -> Iterator[Hit]:
        """The grains that have a word of the text or are near it, ranked as `recall` ranks."""
        reading = self._reading
        found = {hit.grain.hash for hit in self.best("keyword", None, None)}
        near = self.best("vector", _FIRST_RELATED, reading.least_related_cosine, weighed=False)
        found.update(hit.grain.hash for hit in near)
        if len(found) > MAX_HELD:
            raise self._too_many(MAX_HELD)
        if found:
            among = narrowed(self._selection, Condition("hash", "in", sorted(found)))
            yield from reading.recall(among, len(found), self._text, "hybrid", explain)

    def best(
        self,
        mode: Mode,
        wanted: int | None,
        least_score: float | None,
        explain: bool = False,
        weighed: bool = True,
    ) -> Iterator[Hit]:
        """It asks for more whenever its hits run out, and never ends before the matches do."""
        reading = self._reading
        k, given = min(wanted or limits.MAX_PAGE_RESULTS, MAX_HELD + 1), set[str]()
        while True:
            reading.meter.check_time()
            hits = reading.recall(self._selection, k, self._text, mode, explain, weighed)
            size_bytes = sum(len(hit.grain.blob) for hit in hits)
            reading.meter.spend(len(hits), size_bytes)
            for hit in hits:
                if least_score is not None and hit.score < least_score:
                    return
                if hit.grain.hash not in given:
                    given.add(hit.grain.hash)
                    yield hit
            if len(hits) < k:
                return
            if k > MAX_HELD or size_bytes * _DEEPEN_BY > MAX_READ_BYTES:
                raise self._too_many(k - 1)
            k = k * _DEEPEN_BY if k * _DEEPEN_BY < MAX_HELD else MAX_HELD + 1

    def _too_many(self, count: int) -> Mistake:
        cause = f"the search has more than {count:,} matches, too many for an exact answer"
        return Mistake(self._at, LIMIT, cause, f"Put LIMIT n first, for the best n. {NARROW}")
