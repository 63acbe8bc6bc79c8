"""The OpenAPI document, made from the same operations that are served."""

from functools import cache
from importlib import metadata
from typing import Any

import msgspec

from grainmesh_api import channel, limits
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_node.access.needs import NEEDS
from grainmesh_router.admin.status import ClusterStatus
from grainmesh_router.gateway.comments import comment_on
from grainmesh_router.gateway.exchange import DEFAULT_TIMEOUT_S, MAX_TIMEOUT_S, MIN_TIMEOUT_S
from grainmesh_router.gateway.operations import OPERATIONS, Operation
from grainmesh_router.gateway.schemas import TEXT, Schema, Schemas, object_of

_ABOUT = (
    "Shared long-term memory for fleets of AI agents. Integers have up to 64 bits and are written "
    'in full, 1 and 1.0 differ, and bytes within a free-form value are {"$bytes": "<base64>"}.'
)
_EVENTS = (
    "An event without a name is a Change. One named cursor only moves the stream's place, and one "
    "named failure has a Problem and ends the stream."
)
_PROBLEMS = {
    400: "The input is wrong or past a limit. Nothing was written.",
    401: "The token is missing, unknown, expired or revoked.",
    403: "The token, a quota, a policy or a consent forbids the call.",
    404: "The namespace has no such grain.",
    409: "Another write came first.",
    413: "The body is too large.",
    415: "The body is not application/json.",
    429: "Too many calls. Retry after the seconds in Retry-After.",
    500: "A fault in the server.",
    503: "No replica could answer. Retry with the same Idempotency-Key.",
    504: "The time ran out. Retry with the same Idempotency-Key.",
}
_UUID_7 = r"[0-9a-f]{8}-?[0-9a-f]{4}-?7[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}"
_EXAMPLES: dict[str, Any] = {
    "add": {"subject": "john", "relation": "likes", "object": "coffee"},
    "batch-add": {"grains": [{"grain_type": "event", "fields": {"content": "Deployed v2"}}]},
    "query": {"query": 'RECALL beliefs WHERE subject = "john"'},
}


def _parameter(name: str, place: str, schema: Schema, text: str) -> Schema:
    required = place == "path"
    return {"name": name, "in": place, "required": required, "schema": schema, "description": text}


_PARAMETERS = {
    "namespace": _parameter(
        "namespace",
        "path",
        TEXT | {"minLength": 1, "maxLength": limits.MAX_NAMESPACE_BYTES},
        "Up to 256 bytes of UTF-8, percent-encoded, with / as %2F.",
    )
    | {"example": "default"},
    "timeout": _parameter(
        "Grainmesh-Timeout",
        "header",
        {"type": "number", "minimum": MIN_TIMEOUT_S, "maximum": MAX_TIMEOUT_S},
        "Seconds after which the server gives up; by default 30, and for watch no end.",
    )
    | {"example": DEFAULT_TIMEOUT_S},
    "key": _parameter(
        "Idempotency-Key",
        "header",
        TEXT | {"pattern": f"^{_UUID_7}$"},
        "A UUID of version 7. For 15 minutes, the same request with it gets the first outcome.",
    ),
    "actor": _parameter(
        "Grainmesh-Actor",
        "header",
        TEXT,
        "Who makes the call, percent-encoded. With a token, it is the token's DID.",
    ),
    "last": _parameter("Last-Event-ID", "header", TEXT, "A cursor, in place of the URL's."),
}


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}


def _refs(*names: str) -> list[Schema]:
    return [{"$ref": f"#/components/parameters/{name}"} for name in names]


def _responses(content: Schema, text: str = "The call succeeded.") -> Schema:
    problems = {str(code): {"$ref": f"#/components/responses/{code}"} for code in _PROBLEMS}
    return {"200": {"description": text, "content": content}, **problems}


def _needs(method: str) -> str:
    needs = NEEDS[method]
    verbs = " and ".join(sorted(needs.verbs)) or " or ".join(sorted(needs.any_of))
    return f" A token needs {verbs}." if verbs else ""


def _operation(operation: Operation, schemas: Schemas) -> Schema:
    method, reader = operation.descriptor, operation.reader
    is_across = not operation.namespaced and (True, operation.name) in OPERATIONS
    name = method.name + "Across" * is_across
    parameters = _refs(*["namespace"] * operation.namespaced, "timeout")
    if operation.method in channel.WRITES:
        parameters += _refs("key", "actor")
    described: Schema = {
        "operationId": name,
        "tags": [method.containing_service.name.removesuffix("Service")],
        "description": comment_on(method) + _needs(method.name),
        "parameters": parameters,
    }
    if method.server_streaming:
        assert reader
        schemas.of_reply(pb.Change.DESCRIPTOR)
        parameters += _refs("last")
        for key_name, key in reader.keys.items():
            parameters.append(
                parameter := _parameter(key_name, "query", *schemas.of_key(key_name, key))
            )
            if key_name == "where":
                parameter["content"] = _json(parameter.pop("schema"))
        return {"get": described | {"responses": _responses({"text/event-stream": {}}, _EVENTS)}}

    def request() -> Schema:
        if reader:
            return schemas.of_reader(reader)
        return schemas.of_add() if method.name == "Add" else schemas.of_batch()

    content = _json(schemas.ref(f"{name}Request", request))
    if operation.name in _EXAMPLES:
        content["application/json"]["example"] = _EXAMPLES[operation.name]
    described["requestBody"] = {"required": bool(not reader or reader.required), "content": content}
    return {
        "post": described | {"responses": _responses(_json(schemas.of_reply(method.output_type)))}
    }


def _status(schemas: Schemas) -> Schema:
    [status], named = msgspec.json.schema_components(
        [ClusterStatus], ref_template="#/components/schemas/{name}"
    )
    schemas.named |= named
    sizes = _parameter(
        "sizes", "query", {"type": "boolean"}, "With false, grains and disk are not measured."
    )
    return {
        "operationId": "GetStatus",
        "tags": ["Cluster"],
        "description": "Tells how each cell and replica is doing." + _needs("GetStatus"),
        "parameters": [*_refs("timeout"), sizes],
        "responses": _responses(_json(status)),
    }


@cache
def serialized() -> bytes:
    schemas = Schemas()
    paths = {operation.path: _operation(operation, schemas) for operation in OPERATIONS.values()}
    paths["/api/status"] = {"get": _status(schemas)}
    parts = {
        "error": TEXT | {"description": "What is wrong, for people."},
        "reason": TEXT | {"description": "A stable code, for programs."},
        "field": TEXT | {"description": "The input at fault, or empty."},
        "metadata": {"type": "object", "additionalProperties": TEXT},
    }
    problem = _json(schemas.ref("Problem", lambda: object_of(parts, parts)))
    document = {
        "openapi": "3.1.0",
        "info": {
            "title": "Grainmesh",
            "version": metadata.version("grainmesh"),
            "description": _ABOUT,
        },
        "security": [{"token": []}, {}],  # a store on loopback may have no tokens
        "paths": paths,
        "components": {
            "schemas": schemas.named,
            "parameters": _PARAMETERS,
            "responses": {
                str(code): {"description": text, "content": problem}
                for code, text in _PROBLEMS.items()
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
    return msgspec.json.encode(document)
