"""Asks a router that was just started whether it serves."""

import ssl
from contextlib import closing, suppress
from http.client import HTTPException, HTTPSConnection

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from grainmesh_api import channel
from grainmesh_api.addresses import Address


def by_grpc(at: Address) -> bool:
    """A first HTTP request would make the router load its whole HTTP stack."""
    with grpc.insecure_channel(str(at), channel.OPTIONS) as to_router, suppress(grpc.RpcError):
        reply = health_pb2_grpc.HealthStub(to_router).Check(health_pb2.HealthCheckRequest(), 2)
        return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)
    return False


def by_https(http: Address) -> bool:
    """We may lack the CA of our own router. Nothing secret is sent, so it is not verified."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        closing(HTTPSConnection(*http, timeout=5, context=context)) as connection,
        suppress(OSError, HTTPException),
    ):
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False
