"""The call of CalService and its result, in the form of fleet.py. cal.proto describes them."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal

import msgspec

from grainmesh_api import calls, limits
from grainmesh_api.arguments import unnamed
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.grain import Grain
from grainmesh_api.primitives import Hint
from grainmesh_api.values import Canonicalizer, wrong_kind

MAX_PARAMETERS = 20

Kind = Literal["grains", "values", "rows", "count", "exists", "context", "document", "batch"]

_PARAMETER_LEVELS = 24  # protobuf reads 100 levels of messages, and a map takes three


def _query(given: Any) -> Any:
    """Unlike a search's, it keeps its white space, so that positions are those that were typed."""
    unnamed(calls.check_query, given)
    return str.__str__(given)


def _plain(value: Any, within_list: bool = False) -> Any:
    if type(value) in (str, int, float):
        return value
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Grain):
        return value.hash
    if isinstance(value, list | tuple | set | frozenset) and not within_list:
        return [_plain(item, True) for item in value]
    return value


def _parameters(given: object) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise wrong_kind("a map from names to values", given)
    if len(given) > MAX_PARAMETERS:
        raise limits.exceeded(f"has more than the limit of {MAX_PARAMETERS} names")
    if not given:
        return {}
    plain = {name: _plain(value) for name, value in given.items()}
    try:
        checked: dict[str, Any] = Canonicalizer().value(plain, limits.MAX_DEPTH - _PARAMETER_LEVELS)
    except InvalidArgument as error:
        if error.reason == "ERR_LIMIT":
            error.cause = f"is past the limit of 1 MiB in all, or of {_PARAMETER_LEVELS} levels"
        raise
    return checked


class ScorePart(msgspec.Struct):
    name: str
    value: float


class Match(msgspec.Struct):
    hash: str
    score: float
    grain: Grain | None = None
    explanation: list[ScorePart] = []
    hints: list[Hint] = []


class Result(msgspec.Struct):
    kind: Kind
    matches: list[Match] = []
    value: Any = None
    text: str = ""
    details: dict[str, Any] = {}
    warnings: list[str] = []
    pending: int = 0
    parts: list[Result] = []
    label: str = ""
    columns: list[str] = []


class Query(calls.Read[Result]):
    query: Annotated[str, _query]
    params: Annotated[dict[str, Any], _parameters]
