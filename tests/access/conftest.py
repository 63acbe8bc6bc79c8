import pytest

from grainmesh_router.standalone import serve
from tests.support.certificates import Secrets
from tests.support.guarded import Door, guarded_cluster


@pytest.fixture(scope="package")
def secrets(tmp_path_factory):
    return Secrets.made_in(tmp_path_factory.mktemp("secrets") / "made")


@pytest.fixture(scope="package")
def address(tmp_path_factory, secrets):
    folder = tmp_path_factory.mktemp("served")
    with serve(folder, port=0, embedder="none", admin_token=secrets.token) as served:
        yield served


@pytest.fixture(scope="package")
def cluster(tmp_path_factory, secrets):
    with guarded_cluster(tmp_path_factory.mktemp("cluster"), secrets) as running:
        yield running


@pytest.fixture
def server(address, secrets):
    with Door(address, secrets.token) as opened:
        yield opened


@pytest.fixture(params=["server", "router", "node"])
def door(request):
    """Each kind of process that takes calls. The node is of cell 1, which has copies of tokens."""
    if request.param == "server":
        yield request.getfixturevalue("server")
        return
    with request.getfixturevalue("cluster").door(1 if request.param == "node" else None) as opened:
        yield opened
