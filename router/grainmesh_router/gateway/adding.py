"""The bodies of /add and /batch-add, in which a grain is its type and its fields."""

from typing import Any

from grainmesh_api import codec, messages
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.inputs import batch_drafts
from grainmesh_api.schema import type_named
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.values import pack_vector, wrong_kind
from grainmesh_router.gateway.requests import check_keys

DEFAULT_TYPE = "belief"


def fill_one(request: pb.AddBatchRequest, given: Any) -> None:
    """Every key but these three is a field of the grain."""
    if type(given) is not dict:
        raise wrong_kind("a JSON object", given)
    name, fields, vector = (given.pop(key, None) for key in ("grain_type", "fields", "vector"))
    kind = type_named(DEFAULT_TYPE if name is None else name, "grain_type")
    if fields is not None:
        if type(fields) is not dict:
            raise wrong_kind("a map", fields).within("fields")
        if twice := given.keys() & fields.keys():
            cause = 'is given both within "fields" and beside it'
            raise InvalidArgument(cause, field=min(twice)[:80])
        given |= fields
    draft = codec.encode(kind.name, given, request.namespace)
    draft.vector = pack_vector(vector)
    messages.write_draft(request.grains.add(), draft)


def fill_batch(request: pb.AddBatchRequest, given: Any) -> None:
    check_keys(given, ["grains"], ["grains"])
    if type(given["grains"]) is not list:
        raise wrong_kind("a list of grains", given["grains"]).within("grains")
    for draft in batch_drafts(given["grains"], request.namespace):
        messages.write_draft(request.grains.add(), draft)
