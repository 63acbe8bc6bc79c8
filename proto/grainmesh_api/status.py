"""Errors on the wire: a gRPC status with ErrorInfo and field violations."""

from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2

from grainmesh_api import errors

DETAILS_KEY = "grpc-status-details-bin"

OF_ONE_COPY = ("ERR_INTEGRITY", "ERR_STORAGE")
"""The reasons that come from one replica's disk, so that another replica may well answer."""

_CODES: dict[type[errors.Error], grpc.StatusCode] = {
    errors.Error: grpc.StatusCode.INTERNAL,
    errors.InvalidArgument: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Conflict: grpc.StatusCode.ABORTED,
    errors.Denied: grpc.StatusCode.PERMISSION_DENIED,
    errors.Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    errors.Overloaded: grpc.StatusCode.RESOURCE_EXHAUSTED,
}
_KINDS = {code.value[0]: kind for kind, code in _CODES.items()}

# Trailers above 8 KiB are dropped by gRPC, and the text goes into them up to three times.
_MAX_TEXT_BYTES = 1000


# The client cannot tell these causes apart, so a hang-up is not reported as ERR_TLS.
_HUNG_UP = (
    "it hung up at once, as a process does that is stopping, or as a TLS port does on plaintext or "
    "without the right certificate. If it has TLS, give --ca or ca= for a server, and "
    "--cluster-tls for a node"
)
# What gRPC says of a failed handshake, and what that means. The first match counts.
_HANDSHAKES = {
    "certificate has expired": "its certificate has expired; see `grainmesh init DIR --renew`",
    "certificate is not yet valid": "its certificate is not valid yet; compare the two clocks",
    "CERTIFICATE_VERIFY_FAILED": "its certificate is not from a CA that is trusted here; give its "
    "ca.crt with --ca or ca=, or for a node the cluster's folder with --cluster-tls",
    "Hostname Verification": "its certificate is not for that name; dial a name that it has, or "
    "add this one with `grainmesh init DIR --renew`",
    "WRONG_VERSION_NUMBER": "it does not speak TLS; start it with a certificate, or on loopback "
    "leave out --ca and --cluster-tls",
    "_ALERT_": "it refused the handshake, as a node does without the right certificate; give the "
    "cluster's folder with --cluster-tls",
    **dict.fromkeys(
        ("Socket closed", "Connection reset", "Broken pipe", "End of TCP stream"), _HUNG_UP
    ),
}


def handshake_failure(details: str) -> str | None:
    if not details.startswith("failed to connect"):
        return None
    return next((meaning for sign, meaning in _HANDSHAKES.items() if sign in details), None)


def may_be_tls(error: errors.Error) -> bool:
    return error.reason == "ERR_TLS" or error.cause.endswith(_HUNG_UP)


def _why_unreachable(details: str) -> str:
    if "Connection refused" in details:
        return "nothing listens there. On this machine, `grainmesh serve` or `cluster up` starts it"
    if "http1.x server" in details:
        return "that is an HTTP port. Give the address that the server prints after `listening on`"
    return f"is Grainmesh running there? ({details})"


def _cut(text: str, size_bytes: int) -> str:
    return text.encode(errors="replace")[:size_bytes].decode(errors="ignore")


def code_of(error: errors.Error) -> grpc.StatusCode:
    return next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES)


def to_status(error: errors.Error) -> tuple[grpc.StatusCode, str, bytes]:
    """The code, the message and the serialized google.rpc.Status."""
    code = code_of(error)
    field, cause = _cut(error.field, 200), _cut(error.cause, _MAX_TEXT_BYTES)
    status = status_pb2.Status(code=code.value[0], message=f"{field}: {cause}" if field else cause)
    info = error_details_pb2.ErrorInfo(
        reason=error.reason, domain="grainmesh", metadata=error.metadata
    )
    status.details.add().Pack(info)
    if field:
        bad_request = error_details_pb2.BadRequest()
        bad_request.field_violations.add(field=field, description=cause)
        status.details.add().Pack(bad_request)
    return code, status.message, status.SerializeToString()


def from_status(serialized: bytes) -> errors.Error:
    status = status_pb2.Status.FromString(serialized)
    info, bad_request = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    for detail in status.details:
        _ = detail.Unpack(info) or detail.Unpack(bad_request)
    cause, field = status.message, ""
    for violation in bad_request.field_violations:
        cause, field = violation.description, violation.field
    kind = _KINDS.get(status.code, errors.Error)
    return kind(cause, reason=info.reason, field=field, metadata=dict(info.metadata))


def from_rpc_error(error: grpc.RpcError, peer: str) -> errors.Error:
    """The error that the peer raised, or else what went wrong on the way to it."""
    trailers: Any = error.trailing_metadata() or ()
    for key, value in trailers:
        if key == DETAILS_KEY:
            return from_status(value)
    code = error.code()
    if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
        if failure := handshake_failure(error.details() or ""):
            reason = "ERR_UNREACHABLE" if failure == _HUNG_UP else "ERR_TLS"
            return errors.Unavailable(f"cannot connect to {peer}: {failure}", reason=reason)
        cause = f"cannot reach {peer}; {_why_unreachable(error.details() or '')}"
        return errors.Unavailable(cause, reason="ERR_UNREACHABLE")
    if code is grpc.StatusCode.DEADLINE_EXCEEDED:
        return errors.Unavailable(f"{peer} did not answer in time", reason="ERR_DEADLINE")
    if code is grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" not in str(error.details()):
        return errors.Overloaded(f"{peer} has too many calls in progress")
    return errors.Error(f"{peer} answered {code.name}: {error.details()}")
