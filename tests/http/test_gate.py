"""Tokens, quotas, admission and draining hold over HTTP as they do over gRPC."""

import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from grainmesh_node.access.gate import Gate
from grainmesh_node.rpc.server import Server
from grainmesh_router.gateway.operations import OPERATIONS
from tests.support.certificates import Secrets
from tests.support.grains import belief
from tests.support.guarded import ANN, guarded_cluster
from tests.support.nodes import opened, wait_until
from tests.support.telemetry import Scrape
from tests.support.web import Web, web_server, with_api


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    secrets = Secrets.made_in(tmp_path_factory.mktemp("secrets") / "made")
    with guarded_cluster(tmp_path_factory.mktemp("cluster"), secrets) as running:
        yield running


@pytest.fixture(scope="module")
def admin(cluster):
    """Of a router, over TLS."""
    watching, secrets = with_api("router"), cluster.secrets
    trust = ssl.create_default_context(cafile=secrets.ca)
    with (
        cluster.router(admin_token=secrets.token, beside=watching.beside),
        Web(watching.url, secrets.token, verify=trust) as web,
    ):
        wait_until(lambda: web.post("list-tokens", {}, None).is_success)
        yield web


def token(admin, verbs, **terms):
    made = admin.ask("create-token", {"principal": ANN, "verbs": verbs.split(), **terms}, None)
    return {"Authorization": f"Bearer {made['secret']}"}, made["token"]["id"]


def test_no_call_is_answered_without_a_token(admin):
    asked = [("GET", "/api/status")] + [
        ("GET" if operation.descriptor.server_streaming else "POST", operation.path)
        for operation in OPERATIONS.values()
    ]
    for verb, path in asked:
        for header in ("", "Bearer wrong"):
            reply = admin.http.request(verb, path, headers={"Authorization": header})
            assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer"), path


def test_a_token_has_its_verbs_and_namespaces_only(admin, ns):
    reader, _ = token(admin, "read", namespaces=[f"{ns}/a"])
    assert admin.ask("count", {}, f"{ns}/a", reader) == {"count": 0}
    across = {"namespaces": [f"{ns}/a", ns]}
    for call, body, namespace, reason in [
        ("add", belief(), f"{ns}/a", "ERR_VERB"),
        ("count", {}, f"{ns}%2Fa", "ERR_SCOPE"),
        ("count", {"bad": 1}, ns, "ERR_SCOPE"),
        ("recall", across, None, "ERR_SCOPE"),
        ("list-tokens", {}, None, "ERR_VERB"),
    ]:
        reply = admin.post(call, body, namespace, reader)
        assert (reply.status_code, reply.json()["reason"]) == (403, reason)
    assert admin.http.get(admin.path("watch", ns), headers=reader).status_code == 403


def test_bad_requests_use_up_a_rate_too(admin, ns):
    slow, _ = token(admin, "read", namespaces=[ns], quota={"calls_per_s": 1})
    replies = (admin.post("count", {"bad": 1}, ns, slow) for _ in range(100))
    refused = next(reply for reply in replies if reply.status_code != 400)
    assert refused.status_code == 429 and int(refused.headers["retry-after"]) >= 1


def test_revoking_a_token_ends_its_stream(admin, ns):
    reader, token_id = token(admin, "read", namespaces=[ns])
    with admin.watch(ns, reader, cursor="now") as stream:
        next(stream)
        admin.ask("revoke-token", {"id": token_id}, None)
        admin.ask("add", belief(), ns)
        [last] = [event for event in stream if "data" in event]
    assert (last["event"], last["data"]["reason"]) == ("failure", "ERR_TOKEN_REVOKED")


def test_the_status_is_for_an_admin_of_all_namespaces(admin, ns):
    admin.ask("add", belief(), ns)
    cells = admin.http.get("/api/status").json()["cells"]
    assert [cell["slots"] for cell in cells] == [512, 512]
    assert sum(cell["grains"] for cell in cells)
    for cell in cells:
        [replica] = cell["replicas"]
        assert (cell["leader"], replica["lag"]) == (replica["name"], 0) and replica["disk_bytes"]
    for other, _ in (token(admin, "read", prefixes=[""]), token(admin, "admin", namespaces=[ns])):
        assert admin.http.get("/api/status", headers=other).status_code == 403


def test_case_export_then_import_into_an_empty_cluster(web, admin, ns):
    first = web.ask("add", belief(vector=[1, 0, 0, 0]), ns)
    second = web.ask("supersede", first | {"changes": {"object": "tea"}}, ns)
    transfers = web.ask("export", {}, ns)["transfers"]
    assert admin.ask("import", {"transfers": transfers}, ns)["added"] == 2
    assert admin.ask("export", {}, ns)["transfers"] == transfers
    assert [{"hash": g["hash"]} for g in admin.ask("history", first, ns)["grains"]] == [
        first,
        second,
    ]


def test_a_strangers_large_body_is_not_read(tmp_path):
    head = b"POST /api/memories/a/batch-add HTTP/1.1\r\nHost: localhost\r\n"
    with web_server(tmp_path, admin_token="x" * 32) as web:
        sent = head + b"Content-Length: 9000000\r\n\r\n" + bytes(200_000)
        assert web.status_after(sent) == 401


def test_calls_are_counted_with_their_outcome(web, ns):
    def counted():
        page = Scrape(web.url)
        return [
            page("grainmesh_calls_total", method="Count", code=code) or 0
            for code in ("OK", "INVALID_ARGUMENT")
        ]

    before = counted()
    web.post("count", {}, ns), web.post("count", b"{", ns)
    assert counted() == [count + 1 for count in before]


def test_a_full_server_refuses_and_a_stopping_one_finishes_its_calls(tmp_path):
    entered, may_end = threading.Event(), threading.Event()
    server, watching = Server("127.0.0.1", 0, max_calls=1), with_api("serve")

    def invoke(_method, _request):
        entered.set()
        may_end.wait(60)
        return b""

    with (
        opened(tmp_path) as (_, node),
        watching.beside(server),
        Web(watching.url) as web,
        ThreadPoolExecutor(2) as threads,
    ):
        try:
            assert web.post("count").json()["reason"] == "ERR_NOT_READY"
            server.start(invoke, gate=Gate(node.catalog, None))
            slow = threads.submit(web.ask, "count")
            assert entered.wait(60)
            assert web.post("count").status_code == 429
            stopping = threads.submit(server.stop)
            wait_until(lambda: web.post("count").status_code == 503)
            assert not stopping.done()
        finally:
            may_end.set()
        assert slow.result() == {"count": 0}
