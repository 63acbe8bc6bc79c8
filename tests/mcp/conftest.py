from contextlib import closing
from uuid import uuid4

import pytest

from grainmesh.mcp.shared_folder import SharedFolder
from tests.support.embedding_server import embedding_server
from tests.support.mcp import http_server, model_of, over_http, over_stdio


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mcp") / "data"


@pytest.fixture(scope="package")
def store(folder):
    with embedding_server(64) as model, closing(SharedFolder(folder, model.source)) as shared:
        shared.open()
        yield shared


@pytest.fixture(scope="package")
def stdio(store, folder):
    with model_of(over_stdio("mcp", "--data", folder, "--allow-erasure")) as model:
        yield model


@pytest.fixture(scope="package")
def http(store):
    with http_server(store, allow_erasure=True) as url, model_of(over_http(url)) as model:
        yield model


@pytest.fixture
def ns():
    return uuid4().hex


@pytest.fixture(params=["stdio", "http"])
def model(request, ns):
    """In a namespace of its own, over each transport in turn, with erasure on."""
    return request.getfixturevalue(request.param).within(ns)
