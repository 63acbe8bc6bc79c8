"""The server as plain generated stubs and grpcurl see it."""

import json
import shutil
import subprocess

import grpc
import pytest
from google.protobuf.json_format import ParseDict
from google.rpc import error_details_pb2, status_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

import grainmesh
from grainmesh_api import request_ids, typed
from grainmesh_api.v1 import grain_pb2
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.v1.service_pb2_grpc import MemoryServiceStub
from grainmesh_router.standalone import serve
from tests.support.grains import ADDRESS, ONE_OF_EACH, belief, item
from tests.support.strategies import nested

SERVICE = "grainmesh.v1.MemoryService"
TYPED = {
    "belief": {**belief(object={"string_value": "coffee"}), "belief": {}},
    "state": {
        "context": {"fields": {"step": {"int_value": 3}, "city": {"string_value": "Lisbon"}}},
        "state": {},
    },
    "action": {
        "action": {
            "tool_name": "web_search",
            "input": {"fields": {"q": {"string_value": "weather"}}},
            "content": {"string_value": "72F sunny"},
        }
    },
    "consensus": {
        "consensus": ONE_OF_EACH["consensus"]
        | {"agreed_content": {"string_value": "freeze releases"}}
    },
    "consent": {
        "subject_did": "did:key:a",
        "consent": {"grantee_did": "did:key:b", "scope": ["retrieve"]},
    },
}


def typed_grain(type_name, **more):
    spelled = TYPED.get(type_name, {type_name: ONE_OF_EACH[type_name]})
    return ParseDict(spelled | more, grain_pb2.Grain())


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("data"), port=0, embedder="none") as served:
        yield served


@pytest.fixture
def channel(address):
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as made:
        yield made


@pytest.fixture
def stub(channel):
    return MemoryServiceStub(channel)


@pytest.fixture
def sdk(address):
    with grainmesh.connect(address) as client:
        yield client


def refusal(method, request):
    """The code, the ErrorInfo and the fields at fault."""
    with pytest.raises(grpc.RpcError) as caught:
        method(request)
    trailer = dict(caught.value.trailing_metadata())["grpc-status-details-bin"]
    info, bad = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    for detail in status_pb2.Status.FromString(trailer).details:
        assert detail.Unpack(info) or detail.Unpack(bad)
    return caught.value.code().name, info, [violation.field for violation in bad.field_violations]


@pytest.mark.parametrize("type_name", ONE_OF_EACH)
def test_a_typed_message_gets_the_address_that_the_sdk_gets(stub, sdk, type_name):
    added = stub.Add(pb.AddRequest(grain=typed_grain(type_name, created_at=7))).hash
    assert added == sdk.add(type_name, ONE_OF_EACH[type_name] | {"created_at": 7})
    returned = stub.Get(pb.GetRequest(hash=added)).grain.grain
    assert returned.WhichOneof("kind") == type_name
    assert stub.Add(pb.AddRequest(grain=returned)).hash == added


def test_32_levels_travel_both_ways_in_both_views(stub, sdk):
    def request(levels):
        grain = grain_pb2.Grain(action={"tool_name": "deep"})
        typed.write_map(grain.action.input.fields, nested(levels - 1))
        typed.write_value(grain.extra["mine"], nested(levels - 1))
        return pb.AddRequest(namespace="deep", grain=grain)

    added = stub.Add(request(32)).hash
    grain = sdk.get(added, namespace="deep")
    assert grain.fields["input"] == grain.fields["mine"] == nested(31)
    (hit,) = stub.Recall(pb.RecallRequest(namespace="deep", query="deep")).hits
    assert typed.read_grain(hit.grain.grain)[1] | {"type": "action"} == grain.fields
    (hit,) = stub.Recall(pb.RecallRequest(namespace="deep", view=pb.VIEW_BLOB)).hits
    assert hit.grain.blob == grain.blob
    with pytest.raises(grpc.RpcError, match=r"32 levels|nested too deeply"):
        stub.Add(request(33))


def test_typed_replies_that_swell_stay_under_grpcs_default_limit(stub, sdk):
    sizes = [390_000, 390_000, 390_000, 1_000_000]
    batch = [item("reasoning", numbers=[127] * size) for size in sizes]
    added = sdk.add_batch(batch, namespace="large")
    forms, token = {}, ""
    for _ in sizes:
        reply = stub.Scan(pb.ScanRequest(namespace="large", page_token=token))
        forms |= {grain.hash: grain.WhichOneof("form") for grain in reply.grains}
        if not (token := reply.next_page_token):
            break
    assert [forms[one] for one in added] == ["grain", "grain", "grain", "blob"]


def test_errors_carry_error_info_and_field_violations(stub):
    bad = pb.AddRequest(grain=typed_grain("belief", confidence=2))
    stale = pb.ForgetRequest(hash=ADDRESS, request_id="00000000-0001-7000-8000-000000000000")
    invalid = "INVALID_ARGUMENT"
    for method, request, wanted in [
        (stub.Add, bad, (invalid, "ERR_RANGE", ["confidence"])),
        (stub.Add, pb.AddRequest(), (invalid, "ERR_NO_TYPE", ["grain"])),
        (stub.PutBlob, pb.PutBlobRequest(blob=b"x"), (invalid, "ERR_TOO_SHORT", ["blob"])),
        (stub.Get, pb.GetRequest(hash=ADDRESS), ("NOT_FOUND", "ERR_NOT_FOUND", [])),
        (stub.Scan, pb.ScanRequest(page_token="?"), (invalid, "ERR_SCHEMA", ["page_token"])),
        (stub.Forget, stale, (invalid, "ERR_REQUEST_EXPIRED", ["request_id"])),
    ]:
        code, info, fields = refusal(method, request)
        assert (code, info.reason, fields) == wanted

    change = pb.SupersedeRequest(hash=stub.Add(pb.AddRequest(grain=typed_grain("event"))).hash)
    winner = stub.Supersede(change).hash
    code, info, _ = refusal(stub.Supersede, change)
    assert (code, info.metadata["winner"]) == ("ABORTED", winner)


def test_the_last_possible_page_token_gives_an_empty_page(stub):
    assert not stub.Export(pb.ExportRequest(namespace="empty", page_token="______8=")).transfers


def test_a_request_id_makes_a_retry_one_grain(stub):
    request = pb.AddRequest(
        namespace="retry", grain=typed_grain("event"), request_id=request_ids.mint().hex()
    )
    assert stub.Add(request).hash == stub.Add(request).hash
    assert stub.Count(pb.CountRequest(namespace="retry")).count == 1


def test_health_and_reflection(channel):
    for service in ("", SERVICE):
        asked = health_pb2.HealthCheckRequest(service=service)
        reply = health_pb2_grpc.HealthStub(channel).Check(asked)
        assert reply.status == health_pb2.HealthCheckResponse.SERVING
    question = reflection_pb2.ServerReflectionRequest(list_services="")
    reflect = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
    (reply,) = reflect(iter([question]))
    assert SERVICE in [service.name for service in reply.list_services_response.service]


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")
def test_grpcurl(address, sdk):
    body = json.dumps({"grain": TYPED["belief"] | {"created_at": 9}})
    command = ["grpcurl", "-plaintext", "-d", body, address, f"{SERVICE}/Add"]
    reply = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert reply["hash"] == sdk.add("belief", belief(created_at=9))
