import os
import socket
import subprocess
import sys

import pytest

from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_node.embedding.hub import fetch
from grainmesh_node.embedding.sources import DEFAULT_SOURCE, load
from tests.support.embedding_server import embedding_server

LOAD = """
import sys
from grainmesh_node.embedding.sources import load
print(load(sys.argv[1]).dimensions, *{"numpy", "onnxruntime", "huggingface_hub"} & set(sys.modules))
"""


@pytest.fixture
def hub():
    """A port of ours that stands for the hub."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port


def load_in_new_process(source, hub, **env):
    env = {**os.environ, "HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}", **env}
    command = [sys.executable, "-c", LOAD, source]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


def test_a_cached_model_loads_without_the_network(hub):
    fetch(DEFAULT_SOURCE)
    hub.listen()
    assert load_in_new_process(DEFAULT_SOURCE, hub).stdout.startswith("384")
    hub.setblocking(False)
    with pytest.raises(BlockingIOError):
        hub.accept()


def test_a_model_that_cannot_be_downloaded_says_what_to_do_without_retrying(hub, tmp_path):
    error = load_in_new_process(DEFAULT_SOURCE, hub, HF_HUB_CACHE=str(tmp_path)).stderr
    last_line = error.splitlines()[-1]
    assert f"Unavailable: cannot download the model {DEFAULT_SOURCE}" in last_line
    assert "--embedder none" in last_line
    assert "Retry" not in error


def test_an_endpoint_needs_none_of_the_heavy_libraries(hub):
    with embedding_server(8) as server:
        assert load_in_new_process(server.source, hub).stdout.split() == ["8"]


def test_a_missing_folder_is_unavailable(tmp_path):
    with pytest.raises(Unavailable, match="no model folder"):
        load(str(tmp_path / "gone"))


@pytest.mark.parametrize(
    "source",
    [
        "",
        "two words",
        "a/b/c",
        "a/b--c",
        "x" * 5000,
        "ftp://127.0.0.1:1/v1#model",
        "http://127.0.0.1:1/v1",
        "http:///v1#model",
        "http://127.0.0.1:port/v1#model",
        "http://me:secret@127.0.0.1:1/v1#model",
        "http://127.0.0.1:1/v1?key=secret#model",
    ],
    ids=lambda source: source[:40],
)
def test_a_malformed_source_is_refused_without_quoting_secrets(source):
    with pytest.raises(InvalidArgument) as refusal:
        load(source)
    assert refusal.value.field == "embedder"
    assert "secret" not in str(refusal.value)
