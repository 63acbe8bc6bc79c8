"""Runs a pipeline. Rows are drawn through its stages, so it reads no more than its answer needs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec

from grainmesh_api.calls import Hit, Selection
from grainmesh_api.errors import InvalidArgument, no_such_grain
from grainmesh_api.filters import Condition, Filter, Group
from grainmesh_api.grain import Grain
from grainmesh_node.cal.demand import by_time, demands, kept_by, only_counts
from grainmesh_node.cal.program import (
    Address,
    Awaited,
    Combination,
    Find,
    Pipeline,
    SessionOf,
    Stage,
    Versions,
    narrowed,
)
from grainmesh_node.cal.reading import NARROW, Reading
from grainmesh_node.cal.rows import combined, through
from grainmesh_node.cal.searches import MAX_HELD, Search, takes_the_related
from grainmesh_node.cal.syntax import LIMIT, Mistake, Node
from grainmesh_node.query.plan import plan_of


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
            rows = through(stage, rows, kept_by(left[place + 1 :], wanted if cuts else None))
        return iter(rows)

    def require(self, address: Address) -> Grain:
        if grain := self._reading.grain(address):
            return grain
        raise no_such_grain(self._reading.reader.name, address.digits)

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
            if only_counts(find, stages):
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
        yield from combined(combination.operator, map(self._all, combination.operands))
