import pytest
from hypothesis import HealthCheck, settings

import grainmesh
from tests.support.clients import INTERFACES, client_for
from tests.support.faces import faces
from tests.support.stopped_clock import StoppedStore

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


_SLOW_FOLDERS = ("helm", "bench", "cluster", "tls", "typescript", "telemetry", "backup")


def pytest_collection_modifyitems(items):
    """Slow files go first, so that no process is left alone with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in _SLOW_FOLDERS)


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    if others := [name for name, face in faces().items() if metafunc.definition.name in face.TESTS]:
        metafunc.definition.add_marker(pytest.mark.parametrize("interface", INTERFACES + others))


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
