"""The answer to EXPLAIN: what a program would do, in the terms of the SDK's `recall`."""

from typing import Any

import msgspec

from grainmesh_api.calls import Selection
from grainmesh_api.filters import Condition, Filter, Group
from grainmesh_node.cal import assembly
from grainmesh_node.cal.demand import by_time, demands, only_counts
from grainmesh_node.cal.program import (
    Address,
    Assembly,
    Awaited,
    Batch,
    Combination,
    Dedup,
    Diff,
    Exists,
    Extract,
    Find,
    Pipeline,
    Program,
    SessionOf,
    Slice,
    Sort,
    Stage,
    Statement,
    Tally,
    narrowed,
)
from grainmesh_node.cal.searches import takes_the_related
from grainmesh_node.query.plan import plan_of

_QUANTIFIERS = {"all_of": "and", "any_of": "or", "none_of": "not"}


class Explainer:
    def __init__(self, embeds: bool) -> None:
        self._embeds = embeds

    def program(self, program: Program) -> dict[str, Any]:
        bound = {binding.name: self._pipeline(binding, None) for binding in program.bindings}
        return ({"let": bound} if bound else {}) | self._statement(program.statement)

    def _statement(self, statement: Statement) -> dict[str, Any]:
        match statement:
            case Pipeline():
                return self._pipeline(statement, statement.most_rows)
            case Assembly():
                return self._assembly(statement)
            case Batch(entries):
                return {"batch": {label: self._statement(s) for label, s in entries.items()}}
            case Exists(address):
                return {"call": "get", "hashes": [address.digits]}
            case Diff(old, new):
                return {"call": "get", "hashes": [old.digits, new.digits]}
        return {"describe": statement.topic}

    def _assembly(self, plan: Assembly) -> dict[str, Any]:
        sources = [
            {
                "label": label,
                "share": round(share, 3),
                "plan": self._part(source, source.most_as_a_source),
            }
            for (label, source), share in zip(
                plan.sources.items(), assembly.shares(len(plan.sources)), strict=True
            )
        ]
        return {
            "budget": plan.budget,
            "unit": plan.unit,
            "format": plan.style.format,
            "sources": sources,
        }

    def _part(self, pipeline: Pipeline, wanted: int | None) -> Any:
        return pipeline.name or self._pipeline(pipeline, wanted)

    def _pipeline(self, pipeline: Pipeline, wanted: int | None) -> dict[str, Any]:
        source, stages = pipeline.source, pipeline.stages
        if isinstance(source, Find):
            plan = self._find(pipeline, source, wanted)
        elif isinstance(source, Combination):
            drawn = demands(stages, wanted)[0] if source.operator == "coalesce" else None
            plan = {source.operator: [self._part(operand, drawn) for operand in source.operands]}
        else:
            plan = {"call": "history", "hash": source.of.digits}
        steps = [*map(_stage, stages)]
        if wanted and not pipeline.is_limited and pipeline.rows != "count":
            steps.append(f"LIMIT {wanted}, by default")
        if pipeline.selected:
            steps.append(f"SELECT {', '.join(column.name for column in pipeline.selected)}")
        if pipeline.style:
            steps.append(f"AS {pipeline.style.format}")
        return plan | {"stages": steps}

    def _find(self, pipeline: Pipeline, find: Find, wanted: int | None) -> dict[str, Any]:
        if not find.about:
            return self._call(pipeline, find, find.selection, find.text, wanted)
        named = narrowed(find.selection, Condition("subject", "eq", find.about))
        if find.text:
            return self._call(pipeline, find, named, find.text, wanted)
        otherwise = self._call(pipeline, find, find.selection, find.about, wanted)
        return self._call(pipeline, find, named, "", wanted) | {"if_nothing_matches": otherwise}

    def _call(
        self, pipeline: Pipeline, find: Find, selection: Selection, text: str, wanted: int | None
    ) -> dict[str, Any]:
        oldest, stages = (False, pipeline.stages) if text else by_time(pipeline.stages)
        k = demands(stages, wanted)[0]
        arguments = msgspec.to_builtins(msgspec.structs.replace(selection, where=None))
        if selection.where:
            arguments["where"] = self._where(selection.where)
        call = "recall" if text or (k and not oldest) else "scan"
        if text:
            arguments |= {"query": text, "mode": find.mode or "hybrid"}
        elif only_counts(find, stages):
            call = "count"
        if k and call == "recall":
            arguments["k"] = k
        where = selection.where and _without_lookups(selection.where)
        narrows = plan_of(Selection(selection.type, where)).narrows
        plan = {"call": call, "arguments": arguments, "uses_an_index": narrows}
        plan["reads"] = "every match" if k is None else "until it has enough"
        if text and takes_the_related(find, k, self._embeds):
            plan["reads"] = "every grain that has a word of the query or is near it in meaning"
        tests = {"least_score": find.least_score, "contradicted": find.contradicted}
        return plan | {name: test for name, test in tests.items() if test is not None}

    def _where(self, where: Filter) -> dict[str, Any]:
        if isinstance(where, Group):
            return {_QUANTIFIERS[where.quantifier]: [*map(self._where, where.filters)]}
        if isinstance(value := where.value, Awaited):
            value = [*value.known, *map(self._lookup, value.lookups)]
        is_plain = where.op == "eq" and not isinstance(value, list | dict)
        return {where.field: value if is_plain else {where.op: value}}

    def _lookup(self, lookup: Address | SessionOf | Pipeline) -> Any:
        if isinstance(lookup, Pipeline):
            return {"values_of": self._part(lookup, None)}
        if isinstance(lookup, Address):
            return {"address_starting": lookup.digits}
        return {"session_of": lookup.grain.digits}


def _without_lookups(where: Filter) -> Filter:
    if isinstance(where, Group):
        return Group(where.quantifier, [*map(_without_lookups, where.filters)])
    return Condition(where.field, "in", []) if isinstance(where.value, Awaited) else where


def _stage(stage: Stage) -> str:
    match stage:
        case Slice(offset, limit):
            return f"LIMIT {limit}" if limit else f"OFFSET {offset}"
        case Sort(keys):
            return "ORDER BY " + ", ".join(c.name + " DESC" * descends for c, descends in keys)
        case Dedup(column):
            return f"dedup({column.name})"
        case Extract(column):
            return f"each {column.name}"
        case Tally(column):
            return f"GROUP BY {column.name}"
    return "COUNT"
