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
_IN_TURN = ("tests/cluster/", "tests/bench/test_faults.py", "tests/helm/test_release.py")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def place(item):
        first = [not item.nodeid.startswith(path) for path in _IN_TURN]
        return first, item.nodeid.startswith("tests/bench/")

    items.sort(key=place)
    for item in items:
        file = item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group("clusters" if file.startswith(_IN_TURN) else file))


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
