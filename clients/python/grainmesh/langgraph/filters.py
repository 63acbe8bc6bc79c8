"""LangGraph's filters on values and namespaces, which mean other things than Grainmesh's own."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from langgraph.store.base import MatchCondition

from grainmesh.langgraph import items
from grainmesh_api.errors import InvalidArgument

Test = Callable[[Any], bool]

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_MAX_SENT = 100


def test_of(filter: Mapping[str, Any]) -> Test:
    tests = [(key, _test(wanted)) for key, wanted in filter.items()]
    return lambda value: isinstance(value, dict) and all(t(value.get(key)) for key, t in tests)


def _test(wanted: Any) -> Test:
    if isinstance(wanted, dict):
        if not any(str(key).startswith("$") for key in wanted):
            return test_of(wanted)
        tests = [_comparison(name, operand) for name, operand in wanted.items()]
        return lambda value: all(test(value) for test in tests)
    if isinstance(wanted, list | tuple):
        tests = list(map(_test, wanted))
        return lambda value: (
            isinstance(value, list)
            and len(value) == len(tests)
            and all(test(item) for test, item in zip(tests, value, strict=True))
        )
    return _comparison("$eq", wanted)


def _comparison(name: str, operand: Any) -> Test:
    if name in _EQUALITIES:
        return lambda value: bool(_EQUALITIES[name](value, operand))
    if name not in _ORDERINGS:
        known = ", ".join([*_EQUALITIES, *_ORDERINGS])
        raise InvalidArgument(f"has the operator {name!r:.80}, not one of {known}", field="filter")
    if (bound := _number(operand)) is None:
        raise InvalidArgument(f"{name} needs a number, not {operand!r:.80}", field="filter")
    return lambda value: (number := _number(value)) is not None and _ORDERINGS[name](number, bound)


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except TypeError, ValueError:
        return None


def narrowing(filter: Mapping[str, Any]) -> dict[str, Any]:
    """A `where` that every match passes, so that most others never leave the server."""
    equal = [
        (f"extra.{items.ITEM}.value.{key}", wanted)
        for key, wanted in filter.items()
        if type(key) is str and key.isascii() and key.isidentifier()
        # Python has 1 equal to True, and Grainmesh has not.
        if type(wanted) in (str, int) and wanted not in (0, 1) and items.survives(wanted)
    ]
    unreadable = {f"extra.{items.ITEM}.key": {"exists": False}}
    return {"or": [dict(equal[:_MAX_SENT]), unreadable]} if equal else {}


def fits(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    path = condition.path
    start = 0 if condition.match_type == "prefix" else len(namespace) - len(path)
    pairs = zip(path, namespace[start:], strict=False)
    return len(path) <= len(namespace) and all(wanted in ("*", label) for wanted, label in pairs)
