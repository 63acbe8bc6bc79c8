import itertools

import pytest

import grainmesh
from tests.support.cal import Memory

_numbers = itertools.count()


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    with grainmesh.open(tmp_path_factory.mktemp("cal") / "data", embedder="none") as db:
        yield db


@pytest.fixture(scope="package")
def memory(store):
    return Memory(store)


@pytest.fixture
def fresh():
    """The name of a namespace that no other test uses."""
    return f"fresh-{next(_numbers)}"
