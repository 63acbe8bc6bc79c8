"""The arguments that many of the SDK's methods take, and how a checked call is made of them."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from grainmesh.operations import is_local
from grainmesh_api.arguments import checked
from grainmesh_api.calls import Consistency
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.grain import Grain
from grainmesh_api.values import check_namespace, wrong_kind

Named = str | Grain  # an address, or the grain itself
Span = float | timedelta  # seconds
Fields = Mapping[str, Any] | None


def call_of(kind: Any, namespace: str, *arguments: Any, **known_as: str) -> Any:
    """`known_as` has the caller's name for each field of the call that it spells otherwise."""
    try:
        return checked(kind(check_namespace(namespace), *arguments))
    except InvalidArgument as error:
        error.field = known_as.get(error.field.partition("[")[0], error.field)
        raise


def read_of(kind: Any, consistency: Consistency, namespace: str, *arguments: Any) -> Any:
    call = call_of(kind, namespace, *arguments)
    call.local = is_local(consistency)
    return call


def seconds_of(span: Span, field: str) -> float:
    if isinstance(span, timedelta):
        return span.total_seconds()
    if isinstance(span, bool) or not isinstance(span, int | float):
        raise wrong_kind("seconds or a timedelta", span).within(field)
    if not 0 <= span < 1e12:
        raise InvalidArgument(f"must be a number of seconds, not {span}", field=field)
    return span


def map_of(fields: Fields) -> Mapping[str, Any]:
    if not isinstance(fields, Mapping | None):
        raise wrong_kind("a map of fields", fields).within("fields")
    return fields or {}
