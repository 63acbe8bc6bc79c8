"""The arguments that several tools take."""

from collections.abc import Collection
from typing import Annotated, Any

import msgspec

from grainmesh_api import limits
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.primitives import HOMES
from grainmesh_api.schema import TYPES, GrainType, suggest
from grainmesh_api.values import wrong_kind


def one_of(choices: Collection[str]) -> msgspec.Meta:
    return msgspec.Meta(extra_json_schema={"enum": list(choices)})


Map = dict[str, Any]
TypeName = Annotated[str, one_of(TYPES)]
PrimitiveName = Annotated[str, one_of(HOMES)]
Count = Annotated[int, msgspec.Meta(ge=1, le=limits.MAX_PAGE_RESULTS)]

_EXTRA = "extra"


def declared(kind: GrainType, fields: Map, also: Collection[str] = ()) -> Map:
    """The store keeps any field, so a name that a model guessed would be stored and never found.

    Fields of its own are meant only within "extra", as in a filter.
    """
    if kind.accepted.keys() >= fields.keys():
        return fields
    for name in fields:
        if name not in kind.accepted and name not in also and name != _EXTRA:
            usual = [*dict.fromkeys([*also, *map(kind.names.__getitem__, kind.text_keys)])][:20]
            # A name of quite another length is no slip of the pen, and the hint would mislead.
            hint = suggest(
                name, (n for n in (*also, *kind.accepted) if abs(len(n) - len(name)) < 3)
            )
            cause = f"is not a field of this {kind.name}{hint}. It has {', '.join(usual)} and "
            cause += f'others; put a field of your own within "{_EXTRA}"'
            raise InvalidArgument(cause, field=name[:80])
    rest = dict(fields)
    if type(extra := rest.pop(_EXTRA, {})) is not dict:
        raise wrong_kind("a map", extra).within(_EXTRA)
    if taken := extra.keys() & kind.accepted.keys():
        cause = f'is a field of every {kind.name}, so give it outside of "{_EXTRA}"'
        raise InvalidArgument(cause, field=min(taken))
    return rest | extra
