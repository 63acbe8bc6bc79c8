"""Bodies, paths and errors. The SDK's own tests run through HTTP too; see support/faces."""

import json
import uuid

import pytest

import grainmesh
from grainmesh_api import channel, request_ids
from grainmesh_router.gateway import bodies
from grainmesh_router.gateway.operations import MAX_BODY_BYTES, OPERATIONS
from tests.support.grains import ADDRESS, ONE_OF_EACH, belief, item
from tests.support.strategies import exact, nested


@pytest.fixture(scope="module")
def sdk(web):
    with grainmesh.connect(web.address) as db:
        yield db


def test_a_flat_body_is_a_belief_and_other_types_are_named(web, sdk, ns):
    for body, kind, fields in [
        (belief(), "belief", belief()),
        ({"grain_type": "event", "content": "a", "actor": "b"}, "event", {"actor": "b"}),
        ({"grain_type": "goal", "fields": {"description": "a"}}, "goal", {"goal_state": "active"}),
        (belief(fields={"vector": "own"}, more=1), "belief", {"vector": "own", "more": 1}),
    ]:
        grain = sdk.get(web.ask("add", body, ns)["hash"], namespace=ns)
        assert grain.type == kind and grain.fields.items() >= fields.items()


def test_each_type_gets_the_address_that_the_sdk_gives(web, sdk, ns):
    grains = [item(name, **fields | {"created_at": 7}) for name, fields in ONE_OF_EACH.items()]
    flat = [web.ask("add", {"grain_type": g["grain_type"], **g["fields"]}, ns) for g in grains]
    hashes = web.ask("batch-add", {"grains": grains}, ns)["hashes"]
    assert hashes == [reply["hash"] for reply in flat] == sdk.add_batch(grains, namespace=ns)


def test_an_actions_old_fields_mean_nothing(web, ns):
    old = {"grain_type": "action", "tool_name": "t", "arguments": {}, "result": "", "success": True}
    fields = web.ask("get", web.ask("add", old, ns), ns)["grain"]["fields"]
    assert fields.keys().isdisjoint(["input", "content", "is_error"])


@pytest.mark.parametrize("old", ["fact", "episode", "checkpoint", "toolcall", "Belief", ""])
def test_an_old_name_is_an_unknown_grain_type(web, ns, old):
    for call, body in ("add", belief(grain_type=old)), ("batch-add", {"grains": [item(old)]}):
        reply = web.post(call, body, ns)
        assert reply.status_code == 400 and "unknown grain type" in reply.json()["error"]


@pytest.mark.parametrize(
    ("call", "body", "words"),
    [
        ("add", {"subject": "a", "relation": "b"}, "object: is required"),
        ("add", belief(fields={"object": "tea"}), "object: is given both"),
        ("add", belief(namespace="other"), "namespace: the grain names"),
        ("add", belief(n=2**64), "n: the integer does not fit"),
        ("add", belief(n=nested(32)), "32 levels"),
        ("add", belief(n={"$bytes": "?"}), "base64"),
        ("add", belief(n="\ud800"), "surrogate"),
        ("add", belief(n="x" * 2**20), "1 MiB"),
        ("add", b"[]", "must be a JSON object"),
        ("add", b'{"a": 1, "a": 2}', "twice"),
        ("add", b'{"a": NaN}', "finite"),
        ("add", b'{"a": 1e999}', "finite"),
        ("add", b'{"a": "\xff"}', "not UTF-8"),
        ("add", b'{"a": ', "not valid JSON"),
        ("add", b"[" * 100_000, "32 levels"),
        ("add", b"[" * 500 + b'"$"' + b"]" * 500, "32 levels"),
        ("batch-add", {"grains": [item("event", content="a"), item("goal")]}, "grains[1].descr"),
        ("batch-add", {"grains": [{"fields": belief()}]}, "grains[0].grain_type: is required"),
        ("batch-add", {"grains": [{}] * 10_001}, "10,000"),
        ("batch-add", b"[" + b"[]," * 2_500_000, "5 million"),
        ("batch-add", {}, "grains: is required"),
        ("recall", {"wher": {}}, 'wher: is not a key of this call (did you mean "where"?)'),
        ("recall", {"namespace": "other"}, "namespace: is not a key"),
        ("recall", {"where": {"subjct": "john"}}, "where.subjct"),
        ("recall", {"\ud800": 1}, "is not a key"),
        ("recall", {"query": "\ud800"}, "query: has half"),
        ("recall", {"k": 0}, "k: must be"),
        ("recall", {"k": "3"}, "k: must be"),
        ("recall", {"type": ""}, "unknown grain type"),
        ("recall", {"vector": []}, "vector: must have"),
        ("recall", {"mode": "semantic"}, "hybrid, keyword, vector"),
        ("recall", {"include_superseded": "false"}, "must be true or false"),
        ("recall", {"valid_at": "2026-01-15T10:00"}, "no time zone"),
        ("recall?k=1", {}, "k: is in the URL"),
        ("flush", {"wait_ms": 2**31}, "wait_ms: is out of range"),
        ("cast-vote", {"ballot": ADDRESS}, "agree: is required"),
        ("open-ballot", {"voters": ["a"], "write": {"kind": "add", "typ": 1}}, "write.typ"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_bad_input_is_named_and_writes_nothing(web, ns, call, body, words):
    reply = web.post(call, body, ns)
    assert reply.status_code == 400 and words in reply.json()["error"], reply.text
    assert web.ask("count", {}, ns) == {"count": 0}


def test_values_come_back_as_they_were_written(web, sdk, ns):
    text = (
        '{"a":18446744073709551615,"b":-9223372036854775808,"c":1,"d":1.0,"e":1e16,"f":-0.0,'
        '"g":[{"$bytes":"AP8="},null],"h":{"$map":{"$bytes":"text"}},"i":{"$ref":"x"}}'
    )
    values = json.loads(text) | {"g": [b"\0\xff", None], "h": {"$bytes": "text"}}
    added = web.ask("add", f'\ufeff{{"grain_type":"state",\r\n"context":{text}}}'.encode(), ns)
    changed = web.ask("supersede", added | {"changes": {"again": json.loads(text)}}, ns)
    fields = sdk.get(changed["hash"], namespace=ns).fields
    assert exact(fields["context"]) == exact(fields["again"]) == exact(values)
    assert web.post("get", changed, ns).text.count(text) == 2


def test_any_name_is_a_namespace_of_its_own(web, sdk):
    names = [
        "a/b",
        "a%2Fb",
        "a%252Fb",
        "/",
        "a/add",
        "50%",
        "a b",
        "a+b",
        "記憶",
        "..",
        "a\n",
        "?#",
    ]
    added = {name: web.ask("add", belief(), name)["hash"] for name in names}
    for name, address in added.items():
        assert [grain.hash for grain in sdk.scan(namespace=name)] == [address]
    hits = web.ask("recall", {"query": "coffee", "namespaces": names, "k": 99}, None)["hits"]
    assert {hit["grain"]["namespace"]: hit["grain"]["hash"] for hit in hits} == added
    assert web.post("recall", {"namespaces": []}, None).status_code == 400


@pytest.mark.parametrize(
    ("verb", "path", "status", "words"),
    [
        ("POST", "/api/memories/a/b/count", 404, "%2F"),
        ("POST", "/api/memories/%FF/count", 400, "UTF-8"),
        ("POST", "/api/memories//count", 400, "empty"),
        ("POST", f"/api/memories/{'n' * 257}/count", 400, "256 bytes"),
        ("POST", "/api/memories/a/recal", 404, 'did you mean "recall"'),
        ("POST", "/api/add", 404, "/api/memories/{namespace}/add"),
        ("GET", "/api/memories/a/drop-namespace", 405, "POST"),
    ],
)
def test_a_wrong_path_says_what_is_right(web, verb, path, status, words):
    reply = web.http.request(verb, path)
    assert reply.status_code == status and words in reply.json()["error"]


def test_a_form_or_another_origin_writes_nothing(web, ns):
    assert web.post("add", belief(), ns, {"Content-Type": "text/plain"}).status_code == 415
    assert web.post("add", belief(), ns, {"Origin": "http://other.example"}).status_code == 403
    assert web.ask("count", {}, ns) == {"count": 0}


def test_a_retry_with_its_key_writes_once(web, ns):
    key = {"Idempotency-Key": str(uuid.UUID(bytes=request_ids.mint()))}
    assert web.ask("add", belief(), ns, key) == web.ask("add", belief(), ns, key)
    assert "another request" in web.post("add", belief(object="tea"), ns, key).text
    for bad in (str(uuid.uuid4()), ""):
        reply = web.post("add", belief(), ns, {"Idempotency-Key": bad})
        assert reply.json()["field"] == "Idempotency-Key"
    assert web.ask("count", {}, ns) == {"count": 1}


def test_a_request_past_a_limit_is_refused_before_it_has_arrived(web):
    head = b"POST /api/memories/a/add HTTP/1.1\r\nHost: localhost\r\n"
    size = MAX_BODY_BYTES + 1
    for rest, status in [
        (b"Content-Length: %d\r\n\r\n" % size, 413),
        (b"Transfer-Encoding: chunked\r\n\r\n%x\r\n" % (2 * size) + bytes(size), 413),
        (b"Grainmesh-Timeout: 0.05\r\nContent-Length: 9\r\n\r\n{", 504),
        (b"Long: ".ljust(64 * 1024 + 1 - len(head), b"x"), 400),
    ]:
        assert web.status_after(head + rest) == status
    stray = b"POST /api/memories/50%/count HTTP/1.1\r\nHost: localhost\r\n\r\n"
    assert web.status_after(stray) == 400


def test_bodies_are_bounded_together_and_given_back(web, ns, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_HELD_BYTES", 300_000)
    assert web.post("count", b"{}".ljust(400_000), ns).status_code == 429
    assert [web.post("count", b"{}".ljust(200_000), ns).status_code for _ in "ab"] == [200, 200]


def test_hits_that_do_not_fit_come_as_addresses(web, sdk, ns):
    sdk.add_batch([item("event", content="large", pad=bytes(900_000))] * 4, namespace=ns)
    grains = [hit["grain"] for hit in web.ask("recall", {"query": "large"}, ns)["hits"]]
    assert ["fields" in grain for grain in grains] == [True, True, True, False]
    assert web.ask("get-many", {"hashes": [grains[3]["hash"]]}, ns)["grains"][0]["fields"]


def test_every_public_method_has_an_operation():
    served = {operation.descriptor.name for operation in OPERATIONS.values()}
    assert channel.PUBLIC_METHODS - served == {"Merge", "ReadBackup"}


def test_a_tour_of_the_derived_calls(web, sdk, ns):
    def ask(call, **body):
        return web.ask(call, body, ns, {"Grainmesh-Actor": "Zo%C3%AB"})

    old = ask("add", **belief(valid_from="2020-01-01T00:00Z"))["hash"]
    new = ask("supersede", hash=old, changes={"object": "tea", "valid_from": "2024-01-01T00:00Z"})
    [hit] = ask("recall", query="john", valid_at="2022-01-01T00:00Z", explain=True)["hits"]
    assert hit["grain"]["hash"] == old
    assert sum(hit["explanation"].values()) == pytest.approx(hit["score"])
    assert [edge["target"] for edge in ask("walk", start=["john"])["edges"]] == ["tea"]
    answer = ask("query", query="RECALL beliefs WHERE subject = $who", params={"who": "john"})
    assert [match["hash"] for match in answer["matches"]] == [new["hash"]]
    assert ask("give-feedback", success=True, **new)["worth"]["successes"] == 1

    write = {"kind": "add", "type": "event", "fields": {"content": "shipped"}}
    ballot = ask("open-ballot", voters=["Zoë"], write=write)["ballot"]
    decided = ask("cast-vote", ballot=ballot["id"], agree=True)["ballot"]
    assert sdk.get(decided["written"], namespace=ns).fields["content"] == "shipped"
    assert ask("claim-task") == {"claim": None}
    assert {entry["actor"] for entry in ask("read-journal")["entries"]} == {"Zoë"}
    ask("set-expiry", seconds={"state": 60})
    assert ask("get-expiry") == {"seconds": {"state": 60}}


def test_case_erasing_a_subject_lists_the_derived_grains(web, ns):
    own = web.ask("add", belief(user_id="john"), ns)["hash"]
    derived = web.ask("add", belief(subject="team", derived_from=[own]), ns)["hash"]
    report = web.ask("forget-subject", {"subject": "john"}, ns)
    assert (report["erased"], report["derived"]) == ([own], [derived])


def test_a_lone_server_tells_its_status(web):
    web.ask("add", belief())
    [cell] = web.http.get("/api/status").json()["cells"]
    assert cell["slots"] == 1024 and cell["grains"] and cell["replicas"][0]["disk_bytes"]
    assert web.http.get("/api/status?sizes=false").json()["cells"][0]["grains"] is None
