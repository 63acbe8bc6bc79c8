"""The namespace of a serialized request, by which it is both routed and allowed."""

from grainmesh_api import codec, messages
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.values import DEFAULT_NAMESPACE, check_namespace


def namespace_of(method: str, request: bytes, routed: pb.Routed) -> str:
    namespace = routed.namespace
    if not namespace and method == "PutBlob":
        namespace = codec.check_blob(messages.parse(pb.PutBlobRequest, request).blob) or ""
    return check_namespace(namespace or DEFAULT_NAMESPACE)
