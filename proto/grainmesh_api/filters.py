"""Filters as data: the tree that goes on the wire, and the `where` map that people write."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

import msgspec

from grainmesh_api import limits
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.schema import TIME_FIELDS, suggest
from grainmesh_api.values import Canonicalizer, epoch_ms, wrong_kind

OPERATORS = ("eq", "ne", "gt", "gte", "lt", "lte", "in", "contains", "exists")

Quantifier = Literal["all_of", "any_of", "none_of"]
Where = Mapping[str, Any]

_QUANTIFIERS: dict[str, Quantifier] = {"and": "all_of", "or": "any_of", "not": "none_of"}


class Condition(msgspec.Struct):
    field: str
    op: str
    value: Any


class Group(msgspec.Struct):
    quantifier: Quantifier
    filters: list[Filter]


Filter = Condition | Group


class FilterBuilder:
    """Makes the parts of one filter, and holds the whole of it to the limits."""

    def __init__(self) -> None:
        self._canonical = Canonicalizer()
        self._groups = self._conditions = 0

    def enter(self, depth: int) -> None:
        """Counts a group that lies within `depth - 1` others."""
        self._groups += 1
        if depth > limits.MAX_DEPTH:
            raise limits.exceeded("the filter is nested deeper than the limit of 32 levels")
        if self._groups > 2 * limits.MAX_CONDITIONS:
            raise limits.exceeded("a filter has at most 2,000 groups of conditions")

    def condition(self, field: str, op: str, value: Any) -> Condition:
        self._conditions += 1
        if self._conditions > limits.MAX_CONDITIONS:
            raise limits.exceeded('a filter has at most 1,000 conditions; "in" takes a long list')
        field = self._canonical.key(field)
        try:
            if op not in OPERATORS:
                raise InvalidArgument(
                    f"unknown operator {op!r:.80}{suggest(str(op), OPERATORS)}; the operators are "
                    f'{", ".join(OPERATORS)}, and a nested field is written "{field:.80}.name"'
                )
            if isinstance(value, set | frozenset):
                value = list(value)
            if field in TIME_FIELDS:
                value = _times_in_ms(value)
            return Condition(field, op, self._canonical.value(value))
        except InvalidArgument as error:
            raise error.within(field[:80]) from None


def _times_in_ms(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [epoch_ms(item) if isinstance(item, datetime) else item for item in value]
    return epoch_ms(value) if isinstance(value, datetime) else value


def parse_where(where: Where | None) -> Filter | None:
    """Reads `{"subject": "john", "importance": {"gt": 0.5}, "or": [...], "not": {...}}`."""
    if where is None:
        return None
    try:
        return _parse(where, FilterBuilder(), 1)
    except InvalidArgument as error:
        raise error.within("where") from None


def _parse(where: object, builder: FilterBuilder, depth: int) -> Filter:
    """Counts the groups that it makes, as a server does, so that both accept the same filters."""
    if not isinstance(where, dict | Mapping):
        raise wrong_kind("a map of fields", where)
    inner = depth + (len(where) > 1)
    filters: list[Filter] = []
    for field, test in where.items():
        if field in _QUANTIFIERS:
            parts = test if isinstance(test, list | tuple) else [test]
            if field != "not" and parts is not test:
                raise wrong_kind("a list of filters", test).within(field)
            builder.enter(inner)
            parsed = [_parse(part, builder, inner + 1) for part in parts]
            filters.append(Group(_QUANTIFIERS[field], parsed))
        elif isinstance(test, str):
            filters.append(builder.condition(field, "eq", test))
        elif isinstance(test, Mapping):
            if not test:
                raise InvalidArgument("has no operator", field=str(field))
            filters += [builder.condition(field, op, value) for op, value in test.items()]
        else:
            op = "contains" if isinstance(test, list | tuple | set | frozenset) else "eq"
            filters.append(builder.condition(field, op, test))
    if len(filters) == 1:
        return filters[0]
    builder.enter(depth)
    return Group("all_of", filters)
