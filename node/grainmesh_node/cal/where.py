"""Compiles the conditions of one RECALL into the filter that `recall` takes."""

import math
from collections.abc import Callable
from typing import Any

from grainmesh_api import limits
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.filters import Condition, Filter, FilterBuilder, Group
from grainmesh_api.schema import TIME_FIELDS, GrainType
from grainmesh_node.cal import fields
from grainmesh_node.cal.program import Address, Awaited, Find, Pipeline, SessionOf
from grainmesh_node.cal.scope import Scope
from grainmesh_node.cal.syntax import LIMIT, SEARCHED, Mistake, Node, did_you_mean, one_of, quoted
from grainmesh_node.query.conditions import Compiled, compile_condition

_OPERATORS = {
    "=": "eq",
    "==": "eq",
    "!=": "ne",
    "<>": "ne",
    "≠": "ne",
    ">": "gt",
    ">=": "gte",
    "≥": "gte",
    "<": "lt",
    "<=": "lte",
    "≤": "lte",
    "include": "contains",
    "contains": "contains",
    "exclude": "exclude",
}
_CATEGORIES = {
    "preference": ("prefers", "avoids", "requires"),
    "knowledge": ("knows", "infers"),
    "permission": ("permits", "revokes", "prohibits"),
    "interaction": ("said", "did", "handed_off_to"),
    "agency": ("delegates_to", "has_capability", "assigned_to"),
    "lifecycle": ("intends", "depends_on"),
    "observation": ("perceives", "state_at"),
}
_RELATIONS = {
    f"mg:{name}"
    for names in (*_CATEGORIES.values(), ("agrees_with", "requires_steps", "owned_by"))
    for name in names
}
# CAL and OMS name these states differently.
_GOAL_STATES = {"completed": "satisfied", "abandoned": "failed", "blocked": "suspended"}
_WRITTEN = ("time", "created_at")
_ADDRESSES = ("hash", "superseded_by")
_VALUE_CODES = {"action_phase": "CAL-E062", "goal_state": "CAL-E063"}
_SUBQUERIES = ("recall", "combination", "coalesce")


def _not(test: Filter) -> Filter:
    return Group("none_of", [test])


def _joined(quantifier: Any, tests: list[Filter]) -> Filter:
    return tests[0] if len(tests) == 1 else Group(quantifier, tests)


class Where:
    """Gathers conditions that must all hold. Those that are no part of a filter go into `find`."""

    def __init__(
        self, scope: Scope, find: Find, kind: GrainType | None, subquery: Callable[[Node], Pipeline]
    ) -> None:
        self._scope, self._find, self._kind, self._subquery = scope, find, kind, subquery
        self._builder = FilterBuilder()
        self._tests: list[Filter] = []
        self.named: dict[str, Node] = {}  # the fields that WHERE tests

    def filter(self) -> Filter | None:
        return _joined("all_of", self._tests) if self._tests else None

    def require(self, at: Node, name: str, value: Any) -> None:
        self._tests.append(self._condition(at, at, name, "eq", value))

    def require_session_of(self, grain: Address) -> None:
        self._find.awaits = True
        self._tests.append(Condition("session_id", "in", Awaited([], [SessionOf(grain)], True)))

    def require_time(self, start: Node, end: Node | None = None) -> None:
        self._tests.append(self._time(start, "time", "gte", start))
        if end:
            self._tests.append(self._time(end, "time", "lte", end))

    def search_for(self, at: Node, what: str) -> None:
        if self._find.text:
            advice = "Put all the words in one text, or join two RECALLs with INTERSECT."
            raise Mistake(at, "CAL-E060", "a RECALL has one text to search for", advice)
        self._find.text = self._scope.text(at, what).strip()

    def check_namespace(self, at: Node) -> None:
        if (name := self._scope.text(at, "a namespace")) != self._scope.call.namespace:
            cause = f"this call reads the namespace {quoted(self._scope.call.namespace)}"
            advice = f"To read {quoted(name)}, give it as the call's namespace."
            raise Mistake(at, "CAL-E045", cause, advice)

    def add(self, at: Node) -> None:
        if at.kind == "all_of":
            for part in at.parts:
                self.add(part)
        elif not (at.kind == "comparison" and self._take(*at.parts)):
            self._tests.append(self._test(at))

    def _searches(self, name: str, op: str, value: Node) -> bool:
        if name == "premises" and op == "eq" and _is_address(self._scope.value(value)):
            return False
        return name == "query" or (name in SEARCHED and op == "eq")

    def _take(self, field: Node, operator: Node, value: Node) -> bool:
        """Whether the comparison is one that steers the search."""
        name, op, find = fields.name_of(field), _OPERATORS[operator.parts[0].word], self._find
        if name == "namespace" and op == "eq":
            self.check_namespace(value)
        elif self._searches(name, op, value):
            if name != "query":
                fields.check_field(field, name, self._kind)
            if op != "eq":
                raise Mistake(operator, "CAL-E020", "query takes only =", 'Write query = "…".')
            self.search_for(value, name)
        elif name == "score":
            bound = self._scope.value(value)
            if op not in ("gt", "gte") or type(bound) not in (int, float):
                cause = "score takes > or >= and a number"
                raise Mistake(operator, "CAL-E020", cause, "Write score >= 0.5.")
            least = math.nextafter(bound, math.inf) if op == "gt" else bound
            find.least_score = least if find.least_score is None else max(find.least_score, least)
        elif name == "contradicted":
            flag = self._scope.value(value)
            if op != "eq" or type(flag) is not bool or find.contradicted is (not flag):
                cause = "contradicted is either true or false"
                raise Mistake(operator, "CAL-E020", cause, "Write contradicted = true.")
            find.contradicted = flag
        else:
            return False
        self.named.setdefault(name, field)
        return True

    def _test(self, at: Node) -> Filter:
        if at.kind in ("all_of", "any_of"):
            return _joined(at.kind, [self._test(part) for part in at.parts])
        if at.kind == "none_of":
            return _not(self._test(at.parts[0]))
        field, *operands = (part for part in at.parts if part.kind != "not")
        name, negated = fields.name_of(field), bool(at.find("not"))
        self.named.setdefault(fields.ALIASES.get(name, name), field)
        if at.kind == "comparison":
            return self._comparison(field, name, *operands)
        if at.kind == "is" and operands[0].word == "null":
            present = self._condition(field, field, name, "exists", True)
            return present if negated else _not(present)
        if at.kind == "is":
            test = self._category(field, name, operands[0])
        elif at.kind == "range":
            low, high = operands
            ends = [self._compare(field, name, "gte", low), self._compare(field, name, "lte", high)]
            test = Group("all_of", ends)
        else:
            test = self._member(field, name, operands)
        return self._otherwise(field, name, test) if negated else test

    def _otherwise(self, field: Node, name: str, test: Filter) -> Filter:
        """As with !=, a grain that lacks the field does not match."""
        return Group("all_of", [self._condition(field, field, name, "exists", True), _not(test)])

    def _comparison(self, field: Node, name: str, operator: Node, value: Node) -> Filter:
        op = _OPERATORS[operator.parts[0].word]
        if name != "query" and self._searches(name, op, value):
            cause = f"{name} = is a search, which cannot stand under OR or NOT"
            advice = (
                f'For the exact text write {name} IN ("…"), and for a part {name} CONTAINS "…".'
            )
            raise Mistake(field, "CAL-E021", cause, advice)
        if op == "exclude":
            return _not(self._member(field, name, [value]))
        return self._compare(field, name, op, value)

    def _category(self, field: Node, name: str, category: Node) -> Filter:
        if name != "relation":
            cause = "only a relation has categories"
            raise Mistake(category, "CAL-E020", cause, "Write IS NULL, IS NOT NULL, or = a value.")
        names = _CATEGORIES[one_of(category, "category", _CATEGORIES)]
        return self._condition(field, category, name, "in", [f"mg:{name}" for name in names])

    def _compare(self, field: Node, name: str, op: str, at: Node) -> Filter:
        if fields.ALIASES.get(name, name) in TIME_FIELDS and op != "contains":
            return self._time(field, name, op, at)
        if op in ("eq", "ne") and (at.kind == "HASH" or name in _ADDRESSES):
            self._scope.address(at)
            test = self._member(field, name, [at])
            return test if op == "eq" else self._otherwise(field, name, test)
        value = self._scope.whole_value(at)
        if name == "consent_action" and op in ("eq", "ne"):
            action = one_of(at._replace(text=str(value)), name, ("grant", "withdraw"), "CAL-E064")
            return self._condition(field, at, "is_withdrawal", op, action == "withdraw")
        if name == "action_phase" and op in ("eq", "ne") and value == "complete":
            phased = self._condition(field, at, name, "exists", op == "ne")
            return Group("all_of", [Condition("type", "eq", "action"), phased])
        return self._condition(field, at, name, op, value)

    def _time(self, field: Node, name: str, op: str, at: Node, value: Any = None) -> Filter:
        value = self._scope.value(at) if value is None else value
        # Under the names that are not CAL's own, a number means what it does in `where`.
        if type(value) in (int, float) and name not in ("time", "deadline", "expires_at"):
            return self._condition(field, at, name, op, value)
        start, end = self._scope.span(at, value)
        if op == "eq" and name in _WRITTEN and start < end == self._scope.read_clock_ms:
            op = "gte"  # "the last hour" has what a clock a little ahead of ours has just written
        if op not in ("eq", "ne") or start == end:
            return self._condition(field, at, name, op, end if op in ("gt", "lte") else start)
        ends = (("gte", start), ("lte", end)) if op == "eq" else (("lt", start), ("gt", end))
        tests = [self._condition(field, at, name, *bound) for bound in ends]
        return Group("all_of" if op == "eq" else "any_of", tests)

    def _member(self, field: Node, name: str, operands: list[Node]) -> Filter:
        known: list[Any] = []
        lookups: list[Address | SessionOf | Pipeline] = []
        listed = (
            operands[0].parts if len(operands) == 1 and operands[0].kind == "list" else operands
        )
        for at in listed:
            if at.kind in _SUBQUERIES or (
                at.kind == "PARAMETER" and at.text[1:] in self._scope.bindings
            ):
                lookups.append(self._subquery(at))
                continue
            value = self._scope.value(at)
            values = value if type(value) is list else [value]
            if len(known) + len(values) > limits.MAX_LISTED:
                cause = f"IN takes at most {limits.MAX_LISTED:,} values"
                raise Mistake(at, LIMIT, cause, "Split the query.")
            if at.kind == "HASH" or name in _ADDRESSES:
                addresses = [self._scope.address(at, item) for item in values]
                values = [address.digits for address in addresses if len(address.digits) == 64]
                lookups += [address for address in addresses if len(address.digits) < 64]
            known += values
        at = operands[0]
        if fields.ALIASES.get(name, name) in TIME_FIELDS and not lookups and None not in known:
            return _joined("any_of", [self._time(field, name, "eq", at, value) for value in known])
        if not lookups:
            return self._condition(field, at, name, "in", known)
        self._find.awaits = True
        tests: list[Filter] = []
        for path in fields.paths_of(name):
            condition, compiled = self._checked(field, at, path, "in", known)
            only_text = bool(compiled.field and compiled.field.kind == "text")
            tests.append(Condition(path, "in", Awaited(condition.value, lookups, only_text)))
        return _joined("any_of", tests)

    def _condition(self, field: Node, at: Node, name: str, op: str, value: Any) -> Filter:
        paths = fields.paths_of(name)
        tests: list[Filter] = [self._checked(field, at, path, op, value)[0] for path in paths]
        return _joined("any_of", tests)

    def _checked(
        self, field: Node, at: Node, path: str, op: str, value: Any
    ) -> tuple[Condition, Compiled]:
        if path == "goal_state":
            value = _goal_states(value)
        try:
            condition = self._builder.condition(path, op, value)
            compiled = compile_condition(condition, self._kind)
        except InvalidArgument as error:
            if error.reason == LIMIT:
                cause = "the conditions are past the limit of 1,000, or of 1 MiB"
                raise Mistake(at, LIMIT, cause, "Split the query.") from None
            fields.check_field(field, path, self._kind)
            raise _mismatch(at, path, error) from None
        if op in ("eq", "ne", "in"):
            self._check_choices(at, path, compiled)
        return condition, compiled

    def _check_choices(self, at: Node, path: str, compiled: Compiled) -> None:
        """A value that no grain can have would only give an empty result."""
        choices = compiled.field.one_of if compiled.field else ()
        for value in compiled.values:
            if choices and value not in choices:
                code = _VALUE_CODES.get(path, "CAL-E020")
                advice = did_you_mean(str(value), [f'"{choice}"' for choice in choices])
                raise Mistake(at, code, f"{path} is never {quoted(str(value))}", advice)
            if path == "relation" and value.startswith("mg:") and value not in _RELATIONS:
                self._scope.warn(f"{quoted(value)} is not one of the standard mg: relations.")


def _is_address(value: Any) -> bool:
    return type(value) is str and len(value) >= 8 and not value.strip("0123456789abcdef")


def _goal_states(value: Any) -> Any:
    if type(value) is list:
        return [_goal_states(item) for item in value]
    return _GOAL_STATES.get(value, value) if type(value) is str else value


def _mismatch(at: Node, path: str, error: InvalidArgument) -> Mistake:
    cause, _, advice = error.cause.partition("; ")
    if cause.startswith("must be text"):
        advice = "Put the value between quotes"
    elif cause.startswith("must be a map"):
        advice = f"Compare one of its keys, as in {path}.name"
    elif "{" in advice or not advice:
        advice = "For any of several values, write IN (…). DESCRIBE fields gives each field's kind"
    subject = "" if cause.startswith("unknown") else f"{path[:40]} "
    return Mistake(at, "CAL-E020", subject + cause, f"{advice[0].upper()}{advice[1:]}.")
