"""Batches and selections as people write them, in the SDK and in JSON."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from grainmesh_api import calls, codec, limits
from grainmesh_api.arguments import check_time
from grainmesh_api.calls import Selection
from grainmesh_api.codec import Draft
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.filters import Condition, Group, Where, parse_where
from grainmesh_api.primitives import Primitive, primitive_named
from grainmesh_api.schema import suggest, type_named
from grainmesh_api.values import check_namespace, pack_vector, wrong_kind

_BATCH_KEYS = ("grain_type", "fields", "vector", "namespace")


def batch_drafts(grains: Iterable[Mapping[str, Any]], namespace: str) -> list[Draft]:
    if isinstance(grains, Sequence):
        limits.check_batch(len(grains), 0)
    return calls.collect_batch(_batch_draft(grain, namespace) for grain in grains)


def _batch_draft(grain: Mapping[str, Any], namespace: str) -> Draft:
    if not isinstance(grain, dict | Mapping):
        raise wrong_kind('a map with "grain_type" and "fields"', grain)
    for key in grain:
        if key not in _BATCH_KEYS:
            hint = suggest(str(key), _BATCH_KEYS)
            cause = f'is not one of {", ".join(_BATCH_KEYS)}{hint}; fields go within "fields"'
            raise InvalidArgument(cause, field=str(key)[:80])
    if "grain_type" not in grain:
        raise InvalidArgument("is required", reason="ERR_NO_TYPE", field="grain_type")
    if "namespace" in grain and check_namespace(grain["namespace"]) != namespace:
        cause = f"a batch has one namespace, and this one is for {namespace!r}"
        raise InvalidArgument(cause, field="namespace")
    kind = type_named(grain["grain_type"], "grain_type")
    draft = codec.encode(kind.name, grain.get("fields", {}), namespace)
    draft.vector = pack_vector(grain.get("vector"))
    return draft


def selection_of(
    type: str | None,
    where: Where | None,
    include_superseded: bool = False,
    valid_at: datetime | str | int | None = None,
    known_at: datetime | str | int | None = None,
    include_expired: bool = False,
    include_retracted: bool = False,
    primitive: Primitive | None = None,
) -> Selection:
    if type is not None and not (isinstance(type, str) and type):
        type_named(type)
    wanted = parse_where(where)
    if primitive is not None:
        only = Condition("primitive", "eq", primitive_named(primitive))
        wanted = Group("all_of", [only, wanted]) if wanted else only
    return Selection(
        type,
        wanted,
        bool(include_superseded),
        None if valid_at is None else check_time(valid_at, "valid_at"),
        None if known_at is None else check_time(known_at, "known_at"),
        bool(include_expired),
        bool(include_retracted),
    )
