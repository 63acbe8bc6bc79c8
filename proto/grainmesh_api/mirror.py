"""Between the calls of fleet.py and its like, and the messages that have the same fields.

A reply with one field holds the call's result in it. One with several is a struct of those fields.
"""

from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from google.protobuf import message_factory

from grainmesh_api import (
    access,
    cal,
    calls,
    fleet,
    governance,
    graph,
    messages,
    primitive_calls,
    typed,
)
from grainmesh_api.arguments import own_hints
from grainmesh_api.v1 import (
    access_pb2,
    cal_pb2,
    fleet_pb2,
    governance_pb2,
    graph_pb2,
    primitives_pb2,
)
from grainmesh_api.v1 import service_pb2 as pb


class Mirrored(NamedTuple):
    call: Any  # its class
    result: Any
    request: Any
    reply: Any


def _methods(module: Any, service: Any) -> dict[str, Mirrored]:
    return {
        method.name: Mirrored(
            kind := getattr(module, method.name),
            get_args(kind.__orig_bases__[0])[0],
            message_factory.GetMessageClass(method.input_type),
            message_factory.GetMessageClass(method.output_type),
        )
        for method in service.methods
    }


_MODULES = {
    access_pb2.DESCRIPTOR.services_by_name["AccessService"]: access,
    cal_pb2.DESCRIPTOR.services_by_name["CalService"]: cal,
    fleet_pb2.DESCRIPTOR.services_by_name["FleetService"]: fleet,
    governance_pb2.DESCRIPTOR.services_by_name["GovernanceService"]: governance,
    graph_pb2.DESCRIPTOR.services_by_name["GraphService"]: graph,
    primitives_pb2.DESCRIPTOR.services_by_name["PrimitiveService"]: primitive_calls,
}
SERVICES = tuple(_MODULES)
METHODS = {
    name: method
    for service, module in _MODULES.items()
    for name, method in _methods(module, service).items()
}


def bare(hint: Any) -> Any:
    """The type of one value of a field that may be optional or repeated."""
    while get_origin(hint) in (Union, UnionType, list, Annotated):
        hint = next(part for part in get_args(hint) if part is not NoneType)
    return hint


def write_request(call: calls.Call[Any]) -> Any:
    request = METHODS[type(call).__name__].request()
    _write_struct(request, call, pb.VIEW_BLOB)
    if "view" in request.DESCRIPTOR.fields_by_name:
        request.view = pb.VIEW_BLOB
    return request


def read_arguments(method: str, request: Any) -> dict[str, Any]:
    """All but those that every read or write has. They are not checked yet."""
    return read_struct(request, METHODS[method].call, "")


def write_reply(method: str, result: Any, view: int) -> Any:
    reply = METHODS[method].reply()
    fields = reply.DESCRIPTOR.fields
    if isinstance(result, calls.Page):
        write_field(reply, fields[0], result.items, view)
        reply.next_page_token = result.next_token
    elif len(fields) == 1:
        write_field(reply, fields[0], result, view)
    elif fields:
        _write_struct(reply, result, view)
    return reply


def read_reply(method: str, namespace: str, serialized: bytes) -> Any:
    kind, reply = METHODS[method].result, METHODS[method].reply.FromString(serialized)
    fields = reply.DESCRIPTOR.fields
    if get_origin(kind) is calls.Page:
        items = _read(reply, fields[0], get_args(kind)[0], namespace)
        return calls.Page(items, reply.next_page_token)
    if len(fields) == 1:
        return _read(reply, fields[0], kind, namespace)
    return kind(**read_struct(reply, kind, namespace)) if fields else None


def _write_struct(message: Any, struct: Any, view: int) -> None:
    fields = message.DESCRIPTOR.fields_by_name
    kind: type = type(struct)
    for name in own_hints(kind):
        write_field(message, fields[name], getattr(struct, name), view)


def write_field(message: Any, field: Any, value: Any, view: int) -> None:
    if value is None:
        return
    if not (field.message_type or field.is_repeated):
        setattr(message, field.name, value)
        return
    home = getattr(message, field.name)
    if not field.message_type:
        home.extend(value)
    elif field.message_type.GetOptions().map_entry:
        typed.write_map(home, value) if _maps_to_values(field) else home.update(value)
    elif field.is_repeated:
        for item in value:
            _write_message(home.add(), item, view)
    else:
        _write_message(home, value, view)


def _maps_to_values(field: Any) -> bool:
    return bool(field.message_type.fields_by_name["value"].message_type)


def _write_message(message: Any, value: Any, view: int) -> None:
    if message.DESCRIPTOR.name == "Value":
        typed.write_value(message, value)
    elif message.DESCRIPTOR.name == "Selection":
        messages.write_selection(message, value)
    elif message.DESCRIPTOR.name == "StoredGrain":
        messages.write_stored(message, value, view)
    else:
        message.SetInParent()
        _write_struct(message, value, view)


def read_struct(message: Any, kind: type, namespace: str) -> dict[str, Any]:
    fields = message.DESCRIPTOR.fields_by_name
    return {
        name: _read(message, fields[name], hint, namespace)
        for name, hint in own_hints(kind).items()
    }


def _read(message: Any, field: Any, hint: Any, namespace: str) -> Any:
    if field.has_presence and not message.HasField(field.name):
        return None
    value = getattr(message, field.name)
    if not field.message_type:
        return list(value) if field.is_repeated else value
    if field.message_type.GetOptions().map_entry:
        return typed.read_map(value) if _maps_to_values(field) else dict(sorted(value.items()))
    readers: dict[str, Callable[[Any], Any]] = {
        "Value": typed.read_value,
        "Selection": messages.read_selection,
        "StoredGrain": lambda stored: messages.read_stored(stored, namespace),
    }
    kind = bare(hint)
    read = readers.get(field.message_type.name, lambda m: kind(**read_struct(m, kind, namespace)))
    return [read(item) for item in value] if field.is_repeated else read(value)
