"""Where the server will listen, and where it will not."""

import socket

import grpc
import pytest

import grainmesh
from grainmesh_router.standalone import serve


def start(folder, **options):
    with serve(folder, embedder="none", **options) as address:
        return address


@pytest.mark.parametrize(
    ("host", "port", "field"),
    [("0.0.0.0", 0, "host"), ("::", 0, "host"), ("", 0, "host"), ("127.0.0.1", 65536, "port")],
)
def test_a_bad_address_is_refused_before_any_bind(tmp_path, monkeypatch, host, port, field):
    monkeypatch.setattr(grpc, "server", lambda *_, **__: pytest.fail("a server was made"))
    with pytest.raises(grainmesh.InvalidArgument) as caught:
        start(tmp_path / "data", host=host, port=port)
    assert caught.value.field == field
    assert not (tmp_path / "data").exists()


def test_a_busy_port_is_reported(tmp_path):
    with (
        serve(tmp_path / "a", port=0, embedder="none") as address,
        pytest.raises(grainmesh.Unavailable, match="port in use"),
    ):
        start(tmp_path / "b", port=int(address.split(":")[1]))
    assert not (tmp_path / "b").exists()


def test_a_failed_start_gives_its_port_back(embedded, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with pytest.raises(grainmesh.Unavailable, match="open already"):
        start(tmp_path / "data", port=port)
    assert start(tmp_path / "other", port=port) == f"127.0.0.1:{port}"
