import socket
import ssl
import time
from contextlib import ExitStack
from dataclasses import replace

import httpx
import pytest

import grainmesh
from grainmesh_api.addresses import Address
from grainmesh_node.cell.serving import serve_replica
from grainmesh_node.telemetry.watching import Watching
from grainmesh_node.web import port
from grainmesh_router import standalone
from grainmesh_router.local.layout import new_layout
from tests.support.certificates import Secrets
from tests.support.grains import belief
from tests.support.nodes import wait_until
from tests.support.processes import finish, run_here, serving
from tests.support.telemetry import Scrape, get, url_of


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    watching = Watching("serve", 0, ["Memory.Example"])
    folder = tmp_path_factory.mktemp("served")
    with standalone.serve(folder, port=0, embedder="none", beside=watching.beside):
        yield watching.url


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics", "/nothing"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example:7411"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": "other.example@localhost"},
        {"Host": "192.0.2.1"},
        {"Host": ""},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "other.example", "Origin": "http://other.example"},
    ],
    ids=str,
)
def test_a_foreign_host_or_origin_is_refused(url, path, headers):
    assert get(url + path, headers=headers).status_code == 403


@pytest.mark.parametrize("host", ["localhost:1", "LOCALHOST.", "[::1]:7411", "memory.example"])
def test_our_own_hosts_and_their_pages_are_answered(url, host):
    assert get(f"{url}/healthz", headers={"Host": host}).text == "alive\n"
    assert get(f"{url}/readyz", headers={"Host": host, "Origin": f"http://{host}"}).is_success


def test_a_server_counts_its_calls_and_is_not_ready_while_it_drains(tmp_path):
    with serving(tmp_path, "--embedder", "none", "--drain-delay", 60) as server:
        url = url_of(server.process)
        assert get(f"{url}/readyz").status_code == 200
        with grainmesh.connect(server.address) as db:
            db.add("belief", belief())
            with pytest.raises(grainmesh.NotFound):
                db.supersede("0" * 64, {"object": "tea"})
            server.process.terminate()
            wait_until(lambda: get(f"{url}/readyz").status_code == 503)
            db.add("belief", belief())
        assert get(f"{url}/healthz").status_code == 200
        scrape = Scrape(url)
        assert scrape("grainmesh_ready", role="serve") == 0
        assert scrape("grainmesh_calls_total", method="AddBatch", code="OK") == 2
        assert scrape("grainmesh_calls_total", method="Supersede", code="NOT_FOUND") == 1
        assert scrape("grainmesh_errors_total", reason="ERR_NOT_FOUND") == 1
        assert scrape("grainmesh_call_duration_seconds_bucket", method="AddBatch", le="+Inf") == 2
        assert scrape("grainmesh_calls_in_progress") == 0
        server.process.terminate()
        assert finish(server.process).code == 0


def test_a_second_server_takes_a_free_port_but_a_named_one_is_never_swapped(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        usual = probe.getsockname()[1]
    monkeypatch.setattr(port, "DEFAULT_PORT", usual)
    with ExitStack() as stack:
        first, second = (
            stack.enter_context(port.listen_beside(Address("127.0.0.1", grpc), None))
            for grpc in (7410, 7420)
        )
        assert first.getsockname()[1] == usual != second.getsockname()[1]
        busy = run_here("serve", "--data", tmp_path, "--port", 0, "--http-port", usual)
        assert "choose another port with --http-port" in busy.refusal()


def test_a_node_without_its_cell_is_alive_but_not_ready(tmp_path):
    config = new_layout(1, 1).config(tmp_path, 0, 0)
    watching = Watching("node", 0)
    with serve_replica(replace(config, embedder="none"), beside=watching.beside):
        assert get(f"{watching.url}/healthz").status_code == 200
        assert get(f"{watching.url}/readyz").status_code == 503
        assert Scrape(watching.url)("grainmesh_replica_has_quorum", role="node") is not None


def test_an_allowed_host_is_a_name(tmp_path):
    result = run_here("serve", "--data", tmp_path, "--allow-host", "http://memory.example")
    assert "without scheme or port" in result.refusal()


def test_with_a_certificate_it_speaks_https_and_follows_a_rotation(tmp_path):
    first = Secrets.made_in(tmp_path / "first", ["old.example"])
    second = Secrets.made_in(tmp_path / "second", ["new.example"])
    (link := tmp_path / "tls").symlink_to(first.tls)
    watching = Watching("serve", 0)

    def status(secrets, host):
        verify = ssl.create_default_context(cafile=secrets.ca)
        return get(f"{watching.url}/readyz", verify=verify, headers={"Host": host}).status_code

    options = {"tls": link, "admin_token": first.token, "beside": watching.beside}
    with standalone.serve(tmp_path / "data", port=0, embedder="none", **options):
        assert (status(first, "old.example"), status(first, "new.example")) == (200, 403)
        link.unlink()
        link.symlink_to(second.tls)
        assert (status(second, "old.example"), status(second, "new.example")) == (403, 200)
        with pytest.raises(httpx.TransportError):
            get(watching.url.replace("https", "http") + "/healthz")
        scrape = Scrape(watching.url, verify=ssl.create_default_context(cafile=second.ca))
        ends_at = scrape("grainmesh_certificate_expiry_timestamp_seconds", certificate="tls")
        assert ends_at == pytest.approx(time.time() + 30 * 86400, abs=86400)
