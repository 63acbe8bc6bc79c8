"""Compiles the stages that follow a RECALL, and checks that its options and format suit them."""

from operator import itemgetter

from grainmesh_api import limits
from grainmesh_api.schema import GrainType
from grainmesh_node.cal import fields
from grainmesh_node.cal.fields import Column
from grainmesh_node.cal.options import Options, asks_to_explain, style_of
from grainmesh_node.cal.program import (
    Count,
    Dedup,
    Extract,
    Pipeline,
    Projection,
    Slice,
    Sort,
    Tally,
)
from grainmesh_node.cal.scope import Scope
from grainmesh_node.cal.syntax import UNSUPPORTED, Mistake, Node, at_most, one_of, quoted

MAX_STAGES = 8
MAX_COLUMNS = 32
MAX_OFFSET = 100_000

STAGES = (
    *("select", "order_by", "limit", "offset", "recent", "first", "count"),
    *("subjects", "objects", "hashes", "group_by", "project"),
)

_EXTRACTED = {"subjects": "subject", "objects": "object", "hashes": "hash"}
_NEWEST_FIRST = Sort([(fields.column_named("time"), True)])


class Stages:
    """Adds to a pipeline from left to right, keeping track of what its rows have become."""

    def __init__(self, scope: Scope, pipeline: Pipeline, kind: GrainType | None) -> None:
        self._scope, self._pipeline, self._kind = scope, pipeline, kind
        self._columns: list[Column] = []  # of rows that are no longer grains

    def add_all(self, clauses: list[Node], options: Options, is_result: bool) -> None:
        pipeline = self._pipeline
        stages = [clause for clause in clauses if clause.kind in STAGES]
        at_most(stages, MAX_STAGES, "stages")
        _order_recent(stages)
        dedup = options.get("dedup")
        column = fields.column(dedup, self._kind) if dedup else None
        start = len(pipeline.stages)
        for position, stage in enumerate(stages):
            self._add(stage, stages[position - 1].kind if position else "")
        if column:
            # After a leading sort, so that the first in that order is the one kept.
            start += any(type(stage) is Sort for stage in pipeline.stages[start : start + 1])
            pipeline.stages.insert(start, Dedup(column))

        chosen = next((clause for clause in clauses if clause.kind == "format"), None)
        styled = chosen or options.get("progressive_disclosure") or options.get("iso_timestamps")
        if styled and not is_result:
            cause = "a format for one part of a query is not supported"
            raise Mistake(styled, UNSUPPORTED, cause, "Move it to the end of the statement.")
        detection = options.get("contradiction_detection")
        shaping = [stage for stage in stages if stage.kind in ("select", "project")]
        explain = asks_to_explain(options)
        if explain and pipeline.selected:
            cause = "only whole grains have explanations"
            raise Mistake(explain, "CAL-E021", cause, "Leave out SELECT.")
        needs_grains = [at for at in (*shaping, styled, detection, explain) if at]
        if needs_grains and pipeline.rows != "grains":
            cause = f"this needs grains, and the result is {_described(pipeline)}"
            raise Mistake(needs_grains[0], "CAL-E021", cause, "Leave it out.")
        if pipeline.selected and (styled or shaping[1:] or not is_result):
            cause = "SELECT makes the rows of a result, which have no format and no further use"
            advice = "Choose what a format shows with PROJECT content(…), attr(…)."
            raise Mistake(shaping[0], "CAL-E021", cause, advice)
        pipeline.detects_contradictions |= bool(detection)
        if is_result and (styled or pipeline.projection):
            pipeline.style = style_of(chosen, options)

    def _add(self, at: Node, previous: str) -> None:
        pipeline, stages = self._pipeline, self._pipeline.stages
        takes_any = at.kind in ("order_by", "limit", "offset", "first", "count")
        if pipeline.rows == "count" or not (takes_any or pipeline.rows == "grains"):
            cause = f"{at.keyword} cannot follow a stage that gives {_described(pipeline)}"
            raise Mistake(at, "CAL-E021", cause, "Move it to the left, or leave it out.")
        match at.kind:
            case "limit" | "first" | "recent":
                if at.kind == "recent":
                    stages.append(_NEWEST_FIRST)
                count = self._number(at, 1, limits.MAX_PAGE_RESULTS) if at.parts else 1
                stages.append(Slice(0, count))
            case "offset":
                # LIMIT 10 OFFSET 20 is the third page, as in SQL.
                place = len(stages) - (previous in ("limit", "recent"))
                stages.insert(place, Slice(self._number(at, 0, MAX_OFFSET), None))
            case "order_by":
                if previous == "order_by":
                    advice = "Write one ORDER BY, with commas between its fields."
                    raise Mistake(at, "CAL-E060", "ORDER BY is given twice", advice)
                at_most(at.parts, MAX_COLUMNS, "fields")
                keys = [(self._column(key.parts[0]), bool(key.find("DESC"))) for key in at.parts]
                stages.append(Sort(keys))
            case "count" if pipeline.rows != "groups":
                stages.append(Count())
                pipeline.rows = "count"
            case "subjects" | "objects" | "hashes":
                stages.append(Extract(fields.column_named(name := _EXTRACTED[at.kind])))
                pipeline.rows, self._columns = "values", [Column(name, name, lambda value: value)]
            case "group_by":
                stages.append(Tally(column := self._column(at.parts[0])))
                pipeline.rows = "groups"
                self._columns = [Column(n, n, itemgetter(n)) for n in (column.name, "count")]
            case "select":
                pipeline.selected = self._all_columns(at.parts)
            case "project":
                self._project(at)

    def _number(self, at: Node, low: int, high: int) -> int:
        return self._scope.whole_number(at.parts[0], at.keyword, low, high)

    def _column(self, at: Node) -> Column:
        if not self._columns:
            return fields.column(at, self._kind)
        for column in self._columns:
            if column.name == fields.name_of(at):
                return column
        names = " or ".join(column.name for column in self._columns)
        cause = f"the rows no longer have {quoted(at.text)}"
        raise Mistake(at, "CAL-E021", cause, f"Order by {names}, or move ORDER BY to the left.")

    def _all_columns(self, names: tuple[Node, ...]) -> list[Column]:
        at_most(names, MAX_COLUMNS, "fields")
        return [*{column.name: column for column in map(self._column, names)}.values()]

    def _project(self, at: Node) -> None:
        projection = self._pipeline.projection = self._pipeline.projection or Projection()
        for part, *names in (projected.parts for projected in at.parts):
            is_content = one_of(part, "projection", ("content", "attr")) == "content"
            chosen = projection.content if is_content else projection.attributes
            if chosen:
                raise Mistake(part, "CAL-E060", f"{part.word} is given twice", "Join the two.")
            chosen += self._all_columns(tuple(names))
            for name in () if is_content else names:
                if fields.name_of(name) in ("content", "type"):
                    cause = f"an element has its own {name.word}, so no attribute has that name"
                    raise Mistake(name, "CAL-E021", cause, "Move it into content(…).")


def _described(pipeline: Pipeline) -> str:
    return "a count" if pipeline.rows == "count" else pipeline.rows


def _order_recent(stages: list[Node]) -> None:
    """RECENT is a clause, so it comes first wherever it is written."""
    recent = next((stage for stage in stages if stage.kind == "recent"), None)
    if recent is None:
        return
    for stage in stages:
        if stage.kind in ("limit", "order_by", "recent") and stage is not recent:
            cause = f"RECENT already orders and limits, so {stage.keyword} is ambiguous"
            advice = "In place of RECENT n, write ORDER BY time DESC | LIMIT n."
            raise Mistake(stage, "CAL-E060", cause, advice)
    stages.sort(key=lambda stage: stage is not recent)
