"""What the API has: an operation for each public method of gRPC, named after it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from google.protobuf import message_factory

from grainmesh_api import channel, limits
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_router.gateway import adding, replies
from grainmesh_router.gateway.replies import Asked
from grainmesh_router.gateway.requests import Reader

MAX_BODY_BYTES = 8 * limits.MIB  # the largest grain with every byte escaped, and its vector
MAX_BULK_BODY_BYTES = limits.MAX_MESSAGE_BYTES

_BULK = ("AddBatch", "Import")
_OF_THE_SDK = ("Merge", "ReadBackup")  # these carry protobuf and the stored format
# A feed has every change, so nothing is there to be included or dated.
_NOT_OF_FEEDS = [
    field.name for field in pb.Selection.DESCRIPTOR.fields if field.name not in ("type", "where")
]


@dataclass(frozen=True, slots=True)
class Operation:
    name: str  # the last part of its path
    namespaced: bool
    descriptor: Any  # of the method that it stands for
    method: str  # which it calls
    request: Any  # that method's classes
    reply: Any
    reader: Reader | None
    fill: Callable[[Any, Any], None]
    document: Callable[[Any, Asked], dict[str, Any]] = replies.document_of

    @property
    def path(self) -> str:
        return (
            f"/api/memories/{{namespace}}/{self.name}" if self.namespaced else f"/api/{self.name}"
        )

    @property
    def max_body_bytes(self) -> int:
        return MAX_BULK_BODY_BYTES if self.descriptor.name in _BULK else MAX_BODY_BYTES


def _derived(method: Any, namespaced: bool) -> Operation:
    without = ["namespaces"] if namespaced else []
    if "cursor" in method.input_type.fields_by_name:
        without += _NOT_OF_FEEDS
    reader = Reader.of_method(method, without)
    request, reply = map(message_factory.GetMessageClass, (method.input_type, method.output_type))
    name = re.sub(r"(?<!^)(?=[A-Z])", "-", method.name).lower()
    return Operation(name, namespaced, method, method.name, request, reply, reader, reader.fill)


def _across(method: Any) -> Operation:
    """The form of a call that names several namespaces in place of one."""
    operation = _derived(method, namespaced=False)

    def fill(request: Any, given: Any) -> None:
        operation.fill(request, given)
        if not request.namespaces:  # or it would be for the default one
            raise InvalidArgument("must not be empty", reason="ERR_EMPTY", field="namespaces")

    return replace(operation, fill=fill)


def _adding(name: str, method: Any, fill: Callable[[Any, Any], None]) -> Operation:
    classes = pb.AddBatchRequest, pb.AddBatchResponse
    return Operation(name, True, method, "AddBatch", *classes, None, fill)


def _operations() -> Iterator[Operation]:
    for method in (method for service in channel.PUBLIC_SERVICES for method in service.methods):
        fields = method.input_type.fields_by_name
        if method.name == "Add":
            one = _adding("add", method, adding.fill_one)
            yield replace(one, document=lambda reply, _: {"hash": reply.hashes[0]})
        elif method.name == "AddBatch":
            yield _adding("batch-add", method, adding.fill_batch)
        elif method.name not in _OF_THE_SDK:
            yield _derived(method, "namespace" in fields)
            if "namespace" in fields and "namespaces" in fields:
                yield _across(method)


OPERATIONS = {(operation.namespaced, operation.name): operation for operation in _operations()}
