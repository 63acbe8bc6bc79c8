"""What a beginner gets wrong is answered with what to do instead."""

import socket
import socketserver
from concurrent.futures import ThreadPoolExecutor

import pytest

import grainmesh
from grainmesh.remote import policy
from tests.support.processes import run_here


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(policy, "_FIRST_CONTACT_S", 0)


def test_no_server_is_running(impatient):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        said = run_here("namespaces", "--server", f"127.0.0.1:{unheard.getsockname()[1]}").refusal()
    assert "nothing listens there" in said and "grainmesh serve" in said


def test_a_peer_that_hangs_up_is_not_blamed_on_tls(impatient):
    with (
        socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as rude,
        ThreadPoolExecutor(1) as threads,
    ):
        threads.submit(rude.serve_forever, 0.01)
        try:
            with (
                grainmesh.connect(f"127.0.0.1:{rude.server_address[1]}") as db,
                pytest.raises(grainmesh.Unavailable, match="hung up") as caught,
            ):
                db.count()
        finally:
            rude.shutdown()
    assert caught.value.reason == "ERR_UNREACHABLE"


def test_an_option_before_the_command():
    assert "options follow its name" in run_here("--data", "memory", "recall").refusal()


def test_a_query_without_quotes(tmp_path):
    assert "in quotes" in run_here("recall", "green", "tea", "--data", tmp_path).refusal()


def test_a_clusters_folder_as_a_store(tmp_path):
    (tmp_path / "cluster.json").touch()
    said = run_here("recall", "tea", "--data", tmp_path).refusal()
    assert "is a cluster's folder" in said and "--server" in said


def test_a_file_as_a_folder(tmp_path):
    (tmp_path / "notes").touch()
    with pytest.raises(grainmesh.InvalidArgument, match="it is a file"):
        grainmesh.open(tmp_path / "notes", embedder="none")
