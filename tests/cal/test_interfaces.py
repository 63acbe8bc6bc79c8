"""The same answers and refusals embedded, served, awaited, from a cluster, and through stubs."""

import grpc
import pytest

import grainmesh
from grainmesh_api.v1 import cal_pb2
from grainmesh_api.v1.cal_pb2_grpc import CalServiceStub
from grainmesh_router.standalone import serve
from tests.support.cal import Memory, add_events
from tests.support.clients import INTERFACES, client_for
from tests.support.strategies import nested

QUERIES = [
    'RECALL beliefs WHERE subject = "john"',
    "RECALL LIKE $text WITH explanation AS sml",
    "RECALL | SELECT time, context, subject",
    "RECALL beliefs CONTRADICTIONS",
    "RECALL goals WHERE priority = 9 | COUNT",
    "RECALL goals WHERE priority = 9 | SUBJECTS",
    "EXISTS sha256:00000000",
    "EXPLAIN RECALL ABOUT $text",
    'ASSEMBLE FOR "x" FROM a: (RECALL beliefs), b: (RECALL events) BUDGET 150 FORMAT json',
    "BATCH { b: RECALL | GROUP BY type, a: DESCRIBE fields goal, c: RECALL goals }",
]


@pytest.fixture(scope="module", params=INTERFACES)
def client(request, tmp_path_factory):
    with client_for(request.param, tmp_path_factory.mktemp("cal") / "data") as db:
        yield db


def whole(answer):
    hits = [hit for hit in answer if isinstance(hit, grainmesh.Hit)]
    parts = [(label, whole(part)) for label, part in answer.parts.items()]
    scored = [(h.grain, round(h.score, 4), sorted(h.explanation or ())) for h in hits]
    return scored or list(answer), vars(answer) | {"parts": parts}


def test_every_interface_gives_the_same(client, memory):
    theirs = Memory(client)
    for query in QUERIES:
        assert whole(theirs.query(query, text="green tea")) == whole(
            memory.query(query, text="green tea")
        )
    assert list(theirs.query(QUERIES[2])[0]) == ["time", "context", "subject"]
    assert client.query("RECALL | COUNT", namespace="another").value == 0
    local = {"consistency": "local", "namespace": "memory"}
    assert client.query("RECALL goals WITH consistency(eventual)", **local)
    for query in ("RECALL goals\nWHERE tool = 1", 'RECALL IN "x"', f'RECALL SINCE "{"😀" * 999}"'):
        errors = theirs.mistake(query), memory.mistake(query)
        assert len({(str(e), e.reason, *sorted(e.metadata.items())) for e in errors}) == 1


def test_hits_have_their_hints(client):
    members = add_events(client, ["tea", "milk", "sugar"], "hinted")
    client.primitives.hyperedge("order", members, namespace="hinted")
    [expected] = client.recall("tea", type="event", namespace="hinted")
    for query in ('RECALL events LIKE "tea"', "RECALL events ORDER BY time FIRST"):
        assert client.query(query, namespace="hinted")[0].hints == expected.hints != []


def test_large_grains_arrive_whole_and_large_values_are_refused(client):
    contents = [f"{n}" + "." * 900_000 for n in range(5)]
    add_events(client, contents, "large")
    hits = client.query("RECALL | ORDER BY time", namespace="large")
    assert [grain.fields["content"] for grain, _ in hits] == contents
    client.add("state", {"context": nested(31)}, namespace="large")
    refused = [
        "RECALL | SELECT content",
        "RECALL AS text",
        "ASSEMBLE FROM (RECALL) BUDGET 9 grains",
    ]
    for query in [*refused, "BATCH { a: RECALL states | SELECT context }"]:
        with pytest.raises(grainmesh.InvalidArgument) as raised:
            client.query(query, namespace="large")
        assert raised.value.reason == "ERR_LIMIT"


def test_a_stub_needs_no_logic(tmp_path):
    with (
        serve(tmp_path, port=0, embedder="none") as address,
        grainmesh.connect(address) as db,
        grpc.insecure_channel(address) as channel,
    ):
        add_events(db, ["tea"], role="user")
        request = cal_pb2.QueryRequest(query="RECALL WHERE role = $role AS text")
        request.params["role"].string_value = "user"
        reply = CalServiceStub(channel).Query(request)
        assert reply.matches[0].grain.grain.event.content == "tea"
        assert reply.text.startswith("[event] tea")
        with pytest.raises(grpc.RpcError) as raised:
            CalServiceStub(channel).Query(cal_pb2.QueryRequest(query="RECALL " * 2000))
        assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT
