"""Compiles a parsed query into a program. It checks even the parts that will never run."""

from collections.abc import Callable, Container
from typing import cast, get_args

from grainmesh_api import cal, limits
from grainmesh_api.calls import Mode, Selection
from grainmesh_api.codec import LATEST_MS
from grainmesh_api.schema import TYPES, GrainType
from grainmesh_node.cal import fields, parser
from grainmesh_node.cal.diagnosis import check_not_stream
from grainmesh_node.cal.options import (
    Options,
    asks_to_explain,
    options_of,
    refuse_options,
    style_of,
)
from grainmesh_node.cal.program import (
    Assembly,
    Batch,
    Combination,
    Describe,
    Diff,
    Exists,
    Find,
    Pipeline,
    Program,
    Sort,
    Statement,
    Versions,
)
from grainmesh_node.cal.scope import Scope
from grainmesh_node.cal.stages import STAGES, Stages
from grainmesh_node.cal.syntax import LIMIT, UNSUPPORTED, Mistake, Node, at_most, one_of, quoted
from grainmesh_node.cal.where import Where

MAX_BINDINGS = 5
MAX_OPERANDS = 5
MAX_ENTRIES = 10
MAX_SOURCES = 8
MAX_NESTING = 3
MAX_RECALLS = 50
MAX_BUDGETS = {"tokens": limits.MAX_CONTEXT_TOKENS, "grains": 200}
TOPICS = ("grain_types", "fields", "capabilities", "server", "grammar")

_HISTORY_LIMIT = 100
_MAX_LABEL_CHARACTERS = 64
_MAX_INTENT_BYTES = 1024
_OLDEST_FIRST = Sort([(fields.column_named("time"), False)])
_REPEATABLE = (*STAGES, "with")
_EXCLUSIVE = (("about", "like"), ("since", "between"), ("thread", "thread_from"))
_SHORTCUTS = {"since": "created_at", "my": "user_id"}


def compile_query(call: cal.Query, now_ms: Callable[[], int]) -> Program:
    return _Compiler(Scope(call, now_ms)).program(parser.parse(call.query))


def _by_kind(clauses: list[Node]) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for clause in clauses:
        if clause.kind in found and clause.kind not in _REPEATABLE:
            advice = "Join the conditions with AND." if clause.kind == "where" else "Keep one."
            raise Mistake(clause, "CAL-E060", f"{clause.keyword} is given twice", advice)
        found[clause.kind] = clause
    return found


def _label(at: Node, taken: Container[str] = ()) -> str:
    if len(at.text) > _MAX_LABEL_CHARACTERS:
        cause = f"a name has at most {_MAX_LABEL_CHARACTERS} characters"
        raise Mistake(at, LIMIT, cause, "Shorten it.")
    if at.text in taken:
        raise Mistake(at, "CAL-E009", f"{quoted(at.text)} is given twice", "Choose another name.")
    return at.text


class _Compiler:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._recalls: list[Node] = []
        self._depth = 0

    def program(self, query: Node) -> Program:
        *heads, at = query.parts
        scope = self._scope
        version = query.find("VERSION")
        if version and version.text.partition("/")[2].strip().partition(".")[0] != "1":
            raise Mistake(version, "CAL-E100", "this version is not supported", "Write CAL/1.")
        bindings = [head for head in heads if head.kind == "binding"]
        at_most(bindings, MAX_BINDINGS, "LET bindings")
        for name, search in (binding.parts for binding in bindings):
            label = _label(name._replace(text=name.text[1:]), scope.bindings | scope.call.params)
            scope.bindings[label] = bound = self._pipeline(search)
            bound.name = name.text
        explains = at.kind == "explain"
        statement = self._statement(at.parts[0] if explains else at)
        bound_pipelines, timed = list(scope.bindings.values()), scope.read_clock_ms is not None
        return Program(at, statement, bound_pipelines, explains, scope.warnings, timed)

    def _statement(self, at: Node) -> Statement:
        match at.kind:
            case "batch":
                at_most(at.parts, MAX_ENTRIES, "statements in a BATCH")
                entries: dict[str, Statement] = {}
                for label, statement in (entry.parts for entry in at.parts):
                    entries[_label(label, entries)] = self._statement(statement)
                return Batch(entries)
            case "exists":
                return Exists(self._scope.address(at.parts[0]))
            case "describe":
                return _describe(*at.parts)
            case "history":
                return self._history(at)
            case "assemble":
                return self._assembly(at)
        return self._pipeline(at, is_result=True)

    def _pipeline(self, at: Node, is_result: bool = False) -> Pipeline:
        if at.kind == "PARAMETER":
            if at.text[1:] not in self._scope.bindings:
                advice = f"Put LET {at.text[:40]} = RECALL …; before the statement."
                raise Mistake(at, "CAL-E008", f"no LET defines {at.text[:40]}", advice)
            return self._scope.bindings[at.text[1:]]
        if at.kind == "recall":
            return self._recall(at, is_result)
        steps = [part for part in at.parts if part.kind in (*_REPEATABLE, "format")]
        parts = [part for part in at.parts if part not in steps]
        operators = [part.parts[0] for part in parts if part.kind == "set_operator"]
        operands = [part for part in parts if part.kind != "set_operator"]
        at_most(operands, MAX_OPERANDS, "operands")
        for operator in operators:
            if operator.word != operators[0].word:
                cause = f"{operators[0].text} beside {operator.text} is ambiguous"
                raise Mistake(operator, "CAL-E060", cause, "Put brackets around one pair.")
        name = operators[0].word if operators else "coalesce"
        combined = [self._grains(part) for part in operands]
        detects = any(operand.detects_contradictions for operand in combined)
        pipeline = Pipeline(at, Combination(name, combined), detects_contradictions=detects)
        return self._staged(pipeline, steps, is_result)

    def _staged(self, pipeline: Pipeline, steps: list[Node], is_result: bool) -> Pipeline:
        _by_kind(steps)
        options = options_of(self._scope, steps)
        refuse_options(options, "grains", "any")
        Stages(self._scope, pipeline, None).add_all(steps, options, is_result)
        return pipeline

    def _grains(self, at: Node, is_source: bool = False) -> Pipeline:
        pipeline = self._pipeline(at)
        if pipeline.rows != "grains":
            cause = f"this must give grains, not {pipeline.rows}"
            raise Mistake(at, "CAL-E021", cause, "Move its last stage to the end of the statement.")
        if not is_source and pipeline.projection:
            cause = "PROJECT has no effect within an operand"
            raise Mistake(at, "CAL-E021", cause, "Move it to the end of the statement.")
        return pipeline

    def _subquery(self, at: Node) -> Pipeline:
        if self._depth == MAX_NESTING:
            cause = f"subqueries are nested deeper than the limit of {MAX_NESTING}"
            raise Mistake(at, LIMIT, cause, "Name the innermost with LET.")
        self._depth += 1
        pipeline = self._pipeline(at)
        self._depth -= 1
        if pipeline.rows != "values":
            cause = f"IN needs values, not {pipeline.rows}"
            raise Mistake(at, "CAL-E021", cause, "End it with | SUBJECTS, | OBJECTS or | HASHES.")
        return pipeline

    def _recall(self, at: Node, is_result: bool) -> Pipeline:
        self._recalls.append(at)
        at_most(self._recalls, MAX_RECALLS, "RECALLs in a query")
        name = at.find("NAME")
        kind, primitive = fields.kind_or_primitive(name) if name else (None, None)
        clauses = [part for part in at.parts if part is not name]
        given, scope = _by_kind(clauses), self._scope
        options = options_of(scope, clauses)
        selection = Selection(
            kind.name if kind else None,
            include_superseded="superseded" in options,
            include_expired="expired" in options,
            include_retracted="retracted" in options,
        )
        for moment in ("valid_at", "known_at"):
            if moment in given:
                end_ms = scope.span(given[moment].parts[0])[1]
                setattr(selection, moment, min(max(end_ms, 0), LATEST_MS))
        find = Find(selection, contradicted=True if "contradictions" in given else None)
        where = Where(scope, find, kind, self._subquery)
        if name and primitive:
            where.require(name, "primitive", primitive)
        self._conditions(where, find, given)
        selection.where = where.filter()
        _steer_search(find, options, where.named.get("score"))

        pipeline = Pipeline(at, find, detects_contradictions="contradictions" in given)
        is_thread = "thread" in given or "thread_from" in given
        if is_thread and not (find.text or "recent" in given):
            pipeline.stages.append(_OLDEST_FIRST)
        Stages(scope, pipeline, kind).add_all(clauses, options, is_result)
        return pipeline

    def _conditions(self, where: Where, find: Find, given: dict[str, Node]) -> None:
        scope = self._scope
        for first, second in _EXCLUSIVE:
            if first in given and second in given:
                cause = f"{given[first].keyword} with {given[second].keyword} is ambiguous"
                both = 'Write LIKE "…" WHERE subject = "…".' if first == "about" else "Keep one."
                raise Mistake(given[second], "CAL-E060", cause, both)
        for kind, clause in given.items():
            match kind:
                case "my":
                    user = clause._replace(kind="PARAMETER", text="$current_user_id")
                    where.require(clause, "user_id", scope.text(user, user.text))
                case "in":
                    where.check_namespace(clause.parts[0])
                case "like":
                    where.search_for(clause.parts[0], "the text after LIKE")
                case "since" | "between":
                    where.require_time(*clause.parts)
                case "thread":
                    where.require(clause, "session_id", scope.text(clause.parts[0], "a session"))
                case "thread_from":
                    where.require_session_of(scope.address(clause.parts[0]))
                case "where":
                    where.add(clause.parts[0])
        for shortcut, field in _SHORTCUTS.items():
            if shortcut in given and field in where.named:
                cause = f"{shortcut.upper()} already sets this field"
                raise Mistake(where.named[field], "CAL-E060", cause, "Keep one of the two.")
        if about := given.get("about"):
            find.about = scope.text(about.parts[0], "the text after ABOUT")

    def _history(self, at: Node) -> Statement:
        if not at.parts or not (at.find("where") or _is_value(at.parts[0])):
            advice = 'Write HISTORY sha256:…, or HISTORY WHERE subject = "…" AND relation = "…".'
            raise Mistake(at, "CAL-E002", "HISTORY needs an address or WHERE", advice)
        diff = at.find("diff")
        if not _is_value(at.parts[0]):
            if diff:
                advice = "Write HISTORY sha256:… DIFF sha256:…."
                raise Mistake(diff, "CAL-E002", "DIFF compares two addresses", advice)
            pipeline = self._recall(at, is_result=True)
            selection = cast(Find, pipeline.source).selection
            if selection.valid_at is None and selection.known_at is None:
                selection.include_superseded = True
                selection.include_expired = selection.include_retracted = True
            pipeline.default_limit = _HISTORY_LIMIT
            return pipeline
        address, steps = self._scope.address(at.parts[0]), list(at.parts[1:])
        for step in steps:
            if step is not diff and (diff or step.kind not in (*_REPEATABLE, "format")):
                cause = f"{step.keyword} cannot stand with {'DIFF' if diff else 'an address'}"
                raise Mistake(step, "CAL-E021", cause, "Leave it out, or use HISTORY WHERE ….")
        if diff:
            return Diff(address, self._scope.address(diff.parts[0]))
        pipeline = Pipeline(at, Versions(address), default_limit=_HISTORY_LIMIT)
        return self._staged(pipeline, steps, is_result=True)

    def _assembly(self, at: Node) -> Assembly:
        name, scope = at.find("NAME"), self._scope
        clauses = [part for part in at.parts if part is not name]
        given, options = _by_kind(clauses), options_of(scope, clauses)
        refuse_options(options, "any")
        if "from" not in given:
            advice = "Add FROM a: (RECALL …), b: (RECALL …)."
            raise Mistake(at, "CAL-E002", "ASSEMBLE has no sources", advice)
        sources = self._sources(given["from"], given.get("priority"))
        style = style_of(given.get("format"), options)
        assembly = Assembly(
            at, sources, _label(check_not_stream(name)) if name else "", style=style
        )
        if intent := given.get("for"):
            assembly.intent = scope.text(intent.parts[0], "the text after FOR", _MAX_INTENT_BYTES)
        if budget := given.get("budget"):
            amount, *unit = budget.parts
            assembly.at = budget
            if unit:
                assembly.unit = one_of(check_not_stream(unit[0]), "unit", MAX_BUDGETS)
            assembly.budget = scope.whole_number(amount, "BUDGET", 1, MAX_BUDGETS[assembly.unit])
        if dedup := options.get("dedup"):
            assembly.dedup = fields.column(dedup, None)
        return assembly

    def _sources(self, at: Node, priority: Node | None) -> dict[str, Pipeline]:
        at_most(at.parts, MAX_SOURCES, "sources")
        sources: dict[str, Pipeline] = {}
        for number, source in enumerate(at.parts, 1):
            search = source.parts[-1]
            label = source.find("NAME") or source._replace(text=search.text[1:] or str(number))
            sources[_label(label, sources)] = self._grains(search, is_source=True)
        ranked: dict[str, Pipeline] = {}
        for label in priority.parts if priority else ():
            if label.text not in sources:
                advice = f"The sources are {', '.join(sources)}."
                raise Mistake(label, "CAL-E002", f"no source is named {quoted(label.text)}", advice)
            ranked[_label(label, ranked)] = sources[label.text]
        return ranked | sources


def _is_value(at: Node) -> bool:
    return at.kind.isupper() or at.kind in ("flag", "list")


def _steer_search(find: Find, options: Options, score: Node | None) -> None:
    explain, mode = asks_to_explain(options), options.get("x_mode")
    find.explain = bool(explain)
    if mode:
        find.mode = cast(Mode, one_of(mode, "mode", get_args(Mode)))
    if score and find.about and not find.text:
        find.text, find.about = find.about.strip(), ""
    if (at := score or explain or mode) and not (find.text or find.about):
        raise Mistake(
            at, "CAL-E021", "only a search has scores", 'Add LIKE "…", or leave this out.'
        )


def _describe(topic: Node, of: Node | None = None) -> Describe:
    if topic.word == "templates":
        advice = "DESCRIBE capabilities lists the formats."
        raise Mistake(topic, UNSUPPORTED, "templates are not supported", advice)
    one_of(topic, "topic", TOPICS)
    if of is None:
        return Describe(topic.word, None)
    if topic.word != "fields":
        raise Mistake(of, "CAL-E002", "only DESCRIBE fields takes a type", "Leave it out.")
    kind: GrainType | None = fields.TYPES_BY_PLURAL.get(of.word)
    return Describe("fields", kind.name if kind else one_of(of, "grain type", TYPES, "CAL-E003"))
