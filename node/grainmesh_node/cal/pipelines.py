"""Runs a pipeline. Rows are drawn through its stages, so it reads no more than its answer needs."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice, takewhile
from operator import itemgetter
from typing import Any

import msgspec

from grainmesh_api.calls import Hit, Selection
from grainmesh_api.errors import InvalidArgument, NotFound
from grainmesh_api.filters import Condition, Filter, Group
from grainmesh_api.grain import Grain
from grainmesh_node.cal.fields import Column, column_named
from grainmesh_node.cal.program import (
    Address,
    Awaited,
    Combination,
    Count,
    Dedup,
    Extract,
    Find,
    Pipeline,
    SessionOf,
    Slice,
    Sort,
    Stage,
    Tally,
    Versions,
    narrowed,
)
from grainmesh_node.cal.reading import NARROW, Reading
from grainmesh_node.cal.searches import MAX_HELD, Search, takes_the_related
from grainmesh_node.cal.syntax import LIMIT, Mistake, Node
from grainmesh_node.query.conditions import identity
from grainmesh_node.query.plan import plan_of

_SORT_SLACK = 1000
_BEST_FIRST = Sort([(column_named("score"), True), (column_named("time"), True)])


def demands(stages: Sequence[Stage], wanted: int | None) -> list[int | None]:
    """About how many rows go into each stage, and last come out. None stands for all."""
    found = [wanted]
    for stage in reversed(stages):
        if isinstance(stage, Slice):
            kept = min(filter(None, (wanted, stage.limit)), default=None)
            wanted = kept and kept + stage.offset
        elif isinstance(stage, Sort | Tally | Count):
            wanted = None
        found.append(wanted)
    return found[::-1]


def _kept_by(stages: Sequence[Stage], cut: int | None) -> int | None:
    """How many of the first rows can reach the end of these stages, or None for any."""
    slices = [*takewhile(lambda stage: isinstance(stage, Slice), stages)]
    return demands(slices, cut if len(slices) == len(stages) else None)[0]


def by_time(stages: Sequence[Stage]) -> tuple[bool, Sequence[Stage]]:
    """Whether a listing should start with the oldest, and the stages that it then still needs."""
    oldest = False
    while stages and isinstance(first := stages[0], Sort):
        (column, descends), *others = first.keys
        if others or column.field != "created_at":
            break
        oldest, stages = not descends, stages[1:]
    return oldest, stages


def is_one_recall(pipeline: Pipeline) -> bool:
    """Whether it lists just what `recall` without a query does, whose answers are kept."""
    find = pipeline.source
    if not isinstance(find, Find) or find.text or find.about or find.contradicted is not None:
        return False
    oldest, stages = by_time(pipeline.stages)
    takes_the_first = all(isinstance(stage, Slice) and not stage.offset for stage in stages)
    return takes_the_first and not (oldest or find.awaits or pipeline.detects_contradictions)


class Pipelines:
    def __init__(self, reading: Reading, embeds: bool, warnings: list[str]) -> None:
        self._reading, self._embeds, self._warnings = reading, embeds, warnings
        self._held: dict[Pipeline, list[Any]] = {}

    def warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.append(warning)

    def first(self, pipeline: Pipeline, count: int) -> list[Any]:
        return [*islice(self._rows(pipeline, count, cuts=True), count)]

    def _rows(self, pipeline: Pipeline, wanted: int | None, cuts: bool = False) -> Iterator[Any]:
        """`wanted` is about how many will be drawn, or None for all; with `cuts`, at most."""
        source, stages, reading = pipeline.source, pipeline.stages, self._reading
        rows: Iterable[Any]
        if isinstance(source, Find):
            rows, left = self._find(pipeline, source, wanted)
        elif isinstance(source, Versions):
            rows, left = reading.versions(self.require(source.of)), stages
        else:
            rows, left = self._combined(source, demands(stages, wanted)[0]), stages
        for place, stage in enumerate(left):
            rows = _apply(stage, rows, _kept_by(left[place + 1 :], wanted if cuts else None))
        return iter(rows)

    def require(self, address: Address) -> Grain:
        if grain := self._reading.grain(address):
            return grain
        name = self._reading.reader.name
        raise NotFound(f"the namespace {name!r} has no grain {address.digits}")

    def _all(self, pipeline: Pipeline) -> list[Any]:
        """What an operand or a subquery gives. No default limit cuts it short."""
        if pipeline not in self._held:
            rows = self._held[pipeline] = [*islice(self._rows(pipeline, None), MAX_HELD + 1)]
            if len(rows) > MAX_HELD:
                cause = f"this gives more than the limit of {MAX_HELD:,} {pipeline.rows}"
                raise Mistake(pipeline.at, LIMIT, cause, NARROW)
        return self._held[pipeline]

    def _find(
        self, pipeline: Pipeline, find: Find, wanted: int | None
    ) -> tuple[Iterable[Any], Sequence[Stage]]:
        """The rows, and the stages that they have yet to pass."""
        selection, text, reading = self._selection(pipeline.at, find), find.text, self._reading
        if find.about:
            subjects = reading.spellings(find.about, selection)
            named = narrowed(selection, Condition("subject", "in", subjects))
            if text or next(reading.newest_first(named, 1), None):
                selection = named
            else:
                text = find.about.strip()
        stages: Sequence[Stage] = pipeline.stages
        if text:
            rows = self._search(pipeline.at, find, selection, text, demands(stages, wanted)[0])
        else:
            oldest, stages = by_time(stages)
            if stages and isinstance(stages[0], Count) and find.contradicted is None:
                return [reading.count(selection)], ()
            drawn = demands(stages, wanted)[0] or MAX_HELD
            rows = (
                reading.oldest_first(selection)
                if oldest
                else reading.newest_first(selection, drawn)
            )
        if (contradicted := find.contradicted) is not None:
            rows = (
                h for h in rows if bool(reading.disagreement(h.grain, selection)) is contradicted
            )
        return rows, stages

    def _search(
        self, at: Node, find: Find, selection: Selection, text: str, wanted: int | None
    ) -> Iterator[Hit]:
        if find.mode == "vector" and not self._embeds:
            cause = "this store runs without an embedder"
            raise Mistake(at, "CAL-E021", cause, "Leave out x_mode(vector).")
        search = Search(self._reading, at, selection, text)
        if takes_the_related(find, wanted, self._embeds):
            return search.related(find.explain)
        return search.best(find.mode or "hybrid", wanted, find.least_score, find.explain)

    def _selection(self, at: Node, find: Find) -> Selection:
        if not (find.awaits and find.selection.where):
            return find.selection
        selection = msgspec.structs.replace(
            find.selection, where=self._filled(find.selection.where)
        )
        try:
            plan_of(selection)
        except InvalidArgument as error:
            cause = f"a subquery's values do not suit its field ({error})"
            raise Mistake(at, "CAL-E020", cause, "End the subquery with another stage.") from None
        return selection

    def _filled(self, where: Filter) -> Filter:
        if isinstance(where, Group):
            return Group(where.quantifier, [*map(self._filled, where.filters)])
        if not isinstance(awaited := where.value, Awaited):
            return where
        read = [
            value for lookup in dict.fromkeys(awaited.lookups) for value in self._values(lookup)
        ]
        self._reading.meter.spend(len(read), sum(len(v) for v in read if type(v) is str))
        suited = (value for value in read if type(value) is str or not awaited.only_text)
        return Condition(where.field, "in", [*awaited.known, *suited])

    def _values(self, lookup: Address | SessionOf | Pipeline) -> list[Any]:
        if isinstance(lookup, Pipeline):
            return self._all(lookup)
        if isinstance(lookup, Address):
            return [grain.hash] if (grain := self._reading.grain(lookup)) else []
        if session := self.require(lookup.grain).fields.get("session_id"):
            return [session]
        cause = "that grain has no session_id, so it is in no thread"
        raise Mistake(lookup.grain.at, "CAL-E020", cause, "Read it with RECALL WHERE hash = ….")

    def _combined(self, combination: Combination, wanted: int | None) -> Iterator[Hit]:
        if combination.operator == "coalesce":
            for branch in combination.operands:
                rows = self._rows(branch, wanted)
                if first := next(rows, None):
                    yield first
                    yield from rows
                    return
            return
        kept, *others = ({h.grain.hash: h for h in self._all(p)} for p in combination.operands)
        for other in others:
            if combination.operator == "union":
                kept |= {k: max(kept.get(k, h), h, key=_score) for k, h in other.items()}
            elif combination.operator == "intersect":
                kept = {k: min(h, other[k], key=_score) for k, h in kept.items() if k in other}
            else:
                kept = {k: hit for k, hit in kept.items() if k not in other}
        yield from _sorted(_BEST_FIRST, kept.values(), None)


def _score(hit: Hit) -> float:
    return hit.score


def _apply(stage: Stage, rows: Iterable[Any], wanted: int | None) -> Iterable[Any]:
    match stage:
        case Slice(offset, limit):
            return islice(rows, offset, limit and offset + limit)
        case Sort():
            return _sorted(stage, rows, wanted)
        case Dedup(column):
            return without_repeats(rows, column, set())
        case Extract(column):
            return map(column.read, without_repeats(_having(rows, column), column, set()))
        case Tally(column):
            return _groups(rows, column)
    return [sum(1 for _ in rows)]


def _having(hits: Iterable[Hit], column: Column) -> Iterator[Hit]:
    return (hit for hit in hits if column.read(hit) is not None)


def without_repeats(hits: Iterable[Hit], column: Column, seen: set[Hashable]) -> Iterator[Hit]:
    """Grains that lack the field do not repeat one another."""
    for hit in hits:
        value = column.read(hit)
        if value is None or (key := identity(value)) not in seen:
            if value is not None:
                seen.add(key)
            yield hit


def _groups(hits: Iterable[Hit], column: Column) -> list[dict[str, Any]]:
    """The largest first. A grain counts once for each item of a list."""
    counts: Counter[Hashable] = Counter()
    values: dict[Hashable, Any] = {}
    for hit in hits:
        found = column.read(hit)
        items = {
            identity(item): item for item in (found or [None] if type(found) is list else [found])
        }
        values |= items
        counts.update(items.keys())
    ordered = sorted(counts, key=lambda key: (-counts[key], _rank(values[key], False)))
    return [{column.name: values[key], "count": counts[key]} for key in ordered]


def _rank(value: Any, descends: bool) -> tuple[int, Any]:
    """Numbers sort before text, and that before the rest. What is missing is last either way."""
    if value is None:
        return -1 if descends else 3, 0
    if type(value) in (int, float, bool):
        return 0, value
    return (1, value) if type(value) is str else (2, repr(value))


def _sorted(sort: Sort, rows: Iterable[Any], wanted: int | None) -> Iterator[Any]:
    """Stable. It holds little more than the first `wanted` rows, and gives only those."""
    held: list[tuple[Any, ...]] = []

    def settle() -> None:
        for place, (_, descends) in reversed(list(enumerate(sort.keys))):
            held.sort(key=itemgetter(place), reverse=descends)
        if wanted:
            del held[wanted:]

    for row in rows:
        held.append((*[_rank(column.read(row), down) for column, down in sort.keys], row))
        if wanted and len(held) > 2 * wanted + _SORT_SLACK:
            settle()
    settle()
    return (entry[-1] for entry in held)
