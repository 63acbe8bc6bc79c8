import gc

import pytest
from hypothesis import HealthCheck, settings

import grainmesh
from tests.support.clients import INTERFACES, client_for
from tests.support.faces import faces
from tests.support.hosted_cluster import rest_members
from tests.support.stopped_clock import StoppedStore

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


# These run in turn in one process, from the start. Side by side their clusters would starve each
# other, while beside light tests their waiting costs nothing.
_IN_TURN = (
    "tests/bench/test_faults.py",
    "tests/cluster/",
    "tests/console/test_cluster_view.py",
    "tests/helm/test_release.py",
)
# The fault run leaves the other process little CPU, so that begins with tests that need no etcd.
_BESIDE_FAULTS = ("tests/api/", "tests/node/", "tests/cli/")
# Each stays in one process, so its fixtures of package scope are made once. They end with the
# folder only if it has an __init__.py.
_WHOLE = ("tests/access/", "tests/http/", "tests/mcp/")


def _group_of(item):
    file = item.nodeid.partition("::")[0]
    if file.startswith(_IN_TURN):
        return "clusters"
    return next(filter(file.startswith, _WHOLE), file)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    first = (*_IN_TURN, *_BESIDE_FAULTS, *_WHOLE)
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in first])
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group_of(item)))


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk every library, and stall the hosted nodes


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    if others := [name for name, face in faces().items() if metafunc.definition.name in face.TESTS]:
        metafunc.definition.add_marker(pytest.mark.parametrize("interface", INTERFACES + others))


@pytest.fixture(autouse=True, scope="module")
def _members_rest_afterwards():
    yield
    rest_members()


@pytest.fixture(params=INTERFACES)
def interface(request):
    return request.param


@pytest.fixture
def db(interface, tmp_path):
    """An empty store without an embedder, through each interface in turn."""
    with client_for(interface, tmp_path / "data") as client:
        yield client


@pytest.fixture
def embedded(tmp_path):
    with grainmesh.open(tmp_path / "data", embedder="none") as client:
        yield client


@pytest.fixture
def stopped(tmp_path):
    with StoppedStore(tmp_path / "stopped") as client:
        yield client


@pytest.fixture
def stopped_copy(tmp_path):
    with StoppedStore(tmp_path / "copy") as client:
        yield client
