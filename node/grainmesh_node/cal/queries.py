"""Answers a query: compiles it, unless that was done before, and runs its statement."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from importlib.metadata import version
from typing import Any

import msgspec

from grainmesh_api import cal, calls
from grainmesh_api.cal import Result
from grainmesh_api.calls import Hit, Selection
from grainmesh_api.schema import TYPES
from grainmesh_node.cal import assembly, descriptions, parser
from grainmesh_node.cal.compiler import compile_query
from grainmesh_node.cal.demand import by_time, demands, is_one_recall
from grainmesh_node.cal.elements import Elements
from grainmesh_node.cal.explanations import Explainer
from grainmesh_node.cal.fields import plural
from grainmesh_node.cal.formats import FORMATS
from grainmesh_node.cal.pipelines import Pipelines
from grainmesh_node.cal.program import (
    Assembly,
    Batch,
    Describe,
    Diff,
    Exists,
    Find,
    Pipeline,
    Program,
    Statement,
)
from grainmesh_node.cal.reading import Reading
from grainmesh_node.cal.replies import Reply
from grainmesh_node.cal.syntax import Mistake
from grainmesh_node.query.recall import Recaller
from grainmesh_node.storage.database import Database

_FEW_GRAINS = 5
_MAX_KEPT_PROGRAMS = 1024
_MAX_KEPT_QUERY_BYTES = 2048  # with its parameters


class Queries:
    def __init__(
        self,
        database: Database,
        recaller: Recaller,
        embeds: bool,
        describe: Callable[[], calls.Description],
    ) -> None:
        self.database, self.recaller, self.embeds = database, recaller, embeds
        self.describe = describe
        self._programs: dict[bytes, Program] = {}

    def answer(self, call: cal.Query) -> Result:
        try:
            return _Run(self, call, self._program(call)).result()
        except Mistake as mistake:
            raise mistake.within(call.query) from None

    def _program(self, call: cal.Query) -> Program:
        key = msgspec.msgpack.encode((call.query, call.params, call.namespace, call.local))
        if program := self._programs.get(key):
            return program
        program = compile_query(call, self.database.now_ms)
        if len(key) <= _MAX_KEPT_QUERY_BYTES and not program.follows_the_clock:
            if len(self._programs) >= _MAX_KEPT_PROGRAMS:
                self._programs.clear()
            self._programs[key] = program
        return program


class _Run:
    def __init__(self, queries: Queries, call: cal.Query, program: Program) -> None:
        self._queries, self._program = queries, program
        self._warnings = program.warnings[:]
        self._reading = Reading(queries.database, queries.recaller, call, program.at)
        self._pipelines = Pipelines(self._reading, queries.embeds, self._warnings)
        self._reply = Reply(call, program.at)

    def result(self) -> Result:
        program = self._program
        try:
            if program.explains:
                result = self._document(Explainer(self._queries.embeds).program(program))
            else:
                result = self._statement(program.statement, "")
        finally:
            self._reading.close()
        self._reply.finish()
        result.warnings, result.pending = self._warnings, self._reading.pending
        return result

    def _document(self, value: dict[str, Any]) -> Result:
        """A copy, since a plan holds values of the program, which is kept."""
        return Result("document", value=deepcopy(self._reply.value(value)))

    def _table(self, rows: list[dict[str, Any]]) -> Result:
        return Result("rows", value=self._reply.value(rows), columns=[*rows[0]] if rows else [])

    def _statement(self, statement: Statement, label: str) -> Result:
        match statement:
            case Pipeline():
                return self._pipeline(statement, label)
            case Assembly():
                return self._context(statement)
            case Exists(address):
                return Result("exists", value=self._reading.grain(address) is not None)
            case Diff():
                return self._diff(statement)
            case Describe():
                return self._description(statement)
        return self._batch(statement)

    def _batch(self, batch: Batch) -> Result:
        parts = []
        for label, statement in batch.entries.items():
            parts.append(part := self._statement(statement, label))
            part.label = label
        return Result("batch", parts=parts)

    def _rows(self, pipeline: Pipeline, label: str) -> list[Any]:
        most, find = pipeline.most_rows, pipeline.source
        if not label and isinstance(find, Find) and is_one_recall(pipeline):
            k = demands(by_time(pipeline.stages)[1], most)[0] or most
            rows: list[Any] = self._reading.recall(find.selection, k)
        else:
            rows = self._pipelines.first(pipeline, most)
        if len(rows) == most and not pipeline.is_limited:
            whose = f"The result {label!r}" if label else "The result"
            self._pipelines.warn(f"{whose} stops at the default of {most}. For more, add LIMIT.")
        return rows

    def _pipeline(self, pipeline: Pipeline, label: str) -> Result:
        rows, reply = self._rows(pipeline, label), self._reply
        if pipeline.rows == "count":
            return Result("count", value=rows[0])
        if pipeline.rows == "values":
            return Result("values", value=reply.value(rows))
        if pipeline.rows == "groups":
            return self._table(rows)
        self._reading.use(rows)
        contradicted, details = self._disagreements([(pipeline, rows)])
        if pipeline.selected:
            selected = [{c.name: c.read(hit) for c in pipeline.selected} for hit in rows]
            return msgspec.structs.replace(self._table(selected), details=details)
        if not label:  # hints for each part of a batch could fill the reply
            self._reading.give_hints(rows, pipeline.moment)
        result = Result("grains", reply.matches(rows), details=details)
        if style := pipeline.style:
            fitting = "full" if len(rows) <= _FEW_GRAINS else "standard"
            level = fitting if style.level == "fitting" else style.level
            elements = Elements(style, level, self._queries.database.now_ms(), contradicted)
            shown = [elements.of(hit, pipeline.projection) for hit in rows]
            reply.check_room(sum(element.characters for element in shown))
            result.text = reply.text(FORMATS[style.format].write(None, shown))
        return result

    def _disagreements(
        self, results: Iterable[tuple[Pipeline, list[Hit]]]
    ) -> tuple[set[str], dict[str, Any]]:
        """The addresses of the grains that are contradicted, and the details that list by what."""
        asked = [(pipeline, hits) for pipeline, hits in results if pipeline.detects_contradictions]
        if not asked:
            return set(), {}
        contradicted, found = set(), {}
        for pipeline, hits in asked:
            for grain, _ in hits:
                if disagreement := self._reading.disagreement(grain, pipeline.moment):
                    contradicted.add(grain.hash)
                    found[id(disagreement)] = disagreement
        listed = [
            {"subject": d.subject, "relation": d.relation, "hashes": [g.hash for g in d.beliefs]}
            for d in found.values()
        ]
        return contradicted, self._reply.value({"disagreements": listed})

    def _context(self, plan: Assembly) -> Result:
        first, sources = self._pipelines.first, plan.sources
        found = {label: first(source, source.most_as_a_source) for label, source in sources.items()}
        contradicted, details = self._disagreements(
            zip(sources.values(), found.values(), strict=True)
        )
        context = assembly.assemble(
            plan,
            found,
            self._queries.database.now_ms(),
            contradicted,
            self._reading.meter.check_time,
        )
        if context.left_out and not context.hits:
            self._pipelines.warn("No grain fits in the budget. Raise BUDGET.")
        self._reading.use(context.hits)
        matches, text = self._reply.matches(context.hits), self._reply.text(context.text)
        return Result("context", matches, text=text, details=context.details | details)

    def _diff(self, diff: Diff) -> Result:
        old, new = (self._pipelines.require(address).fields for address in (diff.old, diff.new))
        changes = {
            name: {"from": old.get(name), "to": new.get(name)}
            for name in sorted(old.keys() | new.keys())
            if repr(old.get(name)) != repr(new.get(name))  # 1, 1.0 and true all differ
        }
        return self._document(changes)

    def _description(self, describe: Describe) -> Result:
        if describe.topic == "fields":
            return self._table(descriptions.field_rows(describe.type))
        if describe.topic == "grain_types":
            count = self._reading.count
            rows = [{"type": t, "plural": plural(t), "count": count(Selection(t))} for t in TYPES]
            return self._table(rows)
        if describe.topic == "grammar":
            return Result(
                "document", value={"notation": "lark"}, text=self._reply.text(parser.GRAMMAR)
            )
        if describe.topic == "capabilities":
            return self._document(descriptions.capabilities())
        model = msgspec.structs.asdict(self._queries.describe())
        return self._document({"name": "grainmesh", "version": version("grainmesh"), **model})
