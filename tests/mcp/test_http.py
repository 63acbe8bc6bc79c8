"""Who gets through the HTTP transport, and as whom."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import pytest

import grainmesh
from grainmesh.mcp.http import check_exposure
from grainmesh.mcp.shared_folder import SharedFolder
from grainmesh.mcp.stores import Remote
from grainmesh_api.addresses import Address
from grainmesh_api.tls import TlsFolder
from grainmesh_router.standalone import serve
from tests.support.certificates import Secrets
from tests.support.grains import belief
from tests.support.mcp import http_server, model_of, over_http
from tests.support.processes import run_here

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def ping(url, **headers):
    headers["Accept"] = "application/json, text/event-stream"
    return httpx.post(url, json=PING, headers=headers, trust_env=False, verify=False)


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    return Secrets.made_in(tmp_path_factory.mktemp("secrets") / "made")


@pytest.mark.parametrize("way", ["owner", "joined", "server"])
def test_each_callers_own_token_reaches_the_store(way, tmp_path, secrets):
    with grainmesh.open(tmp_path, embedder="none") as db:
        ann, bob = (
            db.tokens.create(f"did:key:{name}", ["read", "write"], namespaces=name)
            for name in ("ann", "bob")
        )
    with ExitStack() as stack:
        if way == "server":
            address = stack.enter_context(serve(tmp_path, port=0, embedder="none"))
            store = Remote(address, ann.secret, None)
        else:
            if way == "joined":
                stack.enter_context(closing(SharedFolder(tmp_path, "none"))).open()
            store = SharedFolder(tmp_path, "none")
        stack.enter_context(closing(store))
        url = stack.enter_context(http_server(store, secrets.tls, allow_erasure=True))
        for stranger in (ping(url), ping(url, Authorization="Bearer wrong")):
            assert (stranger.status_code, stranger.headers["WWW-Authenticate"]) == (401, "Bearer")
        models = {
            name: stack.enter_context(model_of(over_http(url, token.secret, secrets.ca)))
            for name, token in {"ann": ann, "bob": bob}.items()
        }
        with ThreadPoolExecutor(8) as pool:
            added = list(pool.map(lambda n: models[n].within(n).fact(), ["ann", "bob"] * 8))
        as_bob = models["bob"].within("bob")
        assert sorted(as_bob.found()) == sorted(added[1::2])
        assert as_bob.refusal("recall", namespace="ann")["reason"] == "ERR_SCOPE"
        assert as_bob.refusal("forget", op="grain", hash=added[1])["reason"] == "ERR_VERB"
        forged = belief(author_did="did:key:ann")
        assert as_bob.refusal("remember", type="belief", fields=forged)["reason"] == "ERR_IDENTITY"
        assert check_exposure(Address("0.0.0.0", 0), TlsFolder(secrets.tls), store)


def test_a_foreign_host_or_origin_is_refused(store):
    with http_server(store, allowed_hosts=["memory.test"]) as url:
        assert ping(url).status_code == ping(url, Host="memory.test").status_code == 200
        assert ping(url, Host="other.test").status_code == 403
        assert ping(url, Origin="http://other.test").status_code == 403


def test_options_that_would_leave_it_open_are_refused(store, folder, secrets):
    def refusal(*options):
        return run_here("mcp", *options).refusal()

    exposed = ("--data", folder, "--http", "--host", "0.0.0.0", "--port", 0)
    assert "needs --tls" in refusal(*exposed)
    assert "asks for tokens" in refusal(*exposed, "--tls", secrets.tls)
    assert "--tls needs --http" in refusal("--data", folder, "--tls", secrets.tls)
    lent = ("--server", "127.0.0.1:1", "--token-file", secrets.token_file)
    assert "a token of its own" in refusal("--http", *lent)
