"""The envelope of the Merge method, which carries several calls as bytes."""

from collections.abc import Iterable

from grainmesh_api import limits, messages, status
from grainmesh_api.errors import Error
from grainmesh_api.v1 import service_pb2 as pb

WRITES = frozenset(
    {"Add", "AddBatch", "PutBlob", "Supersede", "Forget", "CastVote", "PlanAction", "MoveAction"}
    | {"CreateTask", "ClaimTask", "RenewLease", "MoveTask"}
)
READS = frozenset({"Get", "GetMany"})
METHODS = WRITES | READS

Request = tuple[str, bytes]  # a method's name and its serialized request
Outcome = bytes | Error | None  # None if the reply did not fit


def write_request(requests: Iterable[Request]) -> bytes:
    merged = pb.MergeRequest()
    for method, request in requests:
        merged.calls.add(method=method, request=request)
    return merged.SerializeToString()


def read_request(serialized: bytes) -> list[Request]:
    merged = messages.parse(pb.MergeRequest, serialized).calls
    if len(merged) > limits.MAX_MERGED_CALLS:
        raise limits.exceeded("at most 1,000 calls can be merged", "calls")
    return [(call.method, call.request) for call in merged]


def write_reply(outcomes: Iterable[Outcome]) -> bytes:
    """The largest are left out first: a read is safe to send again, and a write may not be."""
    reply = pb.MergeResponse()
    for outcome in outcomes:
        if outcome is None:
            reply.outcomes.add(too_large=True)
        elif isinstance(outcome, Error):
            reply.outcomes.add(error=status.to_status(outcome)[2])
        else:
            reply.outcomes.add(response=outcome)
    serialized = reply.SerializeToString()
    excess_bytes = len(serialized) - limits.MAX_REPLY_BYTES
    if excess_bytes <= 0:
        return serialized
    for largest in sorted(reply.outcomes, key=lambda outcome: -outcome.ByteSize()):
        if excess_bytes > 0:
            excess_bytes -= largest.ByteSize()
            largest.too_large = True
    return reply.SerializeToString()


def read_reply(serialized: bytes) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for outcome in pb.MergeResponse.FromString(serialized).outcomes:
        kind = outcome.WhichOneof("kind")
        if kind == "response":
            outcomes.append(outcome.response)
        else:
            outcomes.append(status.from_status(outcome.error) if kind == "error" else None)
    return outcomes
