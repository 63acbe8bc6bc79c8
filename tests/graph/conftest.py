import itertools

import pytest

from tests.support.clients import INTERFACES, client_for
from tests.support.stopped_clock import StoppedStore

_names = (f"test {number}" for number in itertools.count())


@pytest.fixture(scope="module", params=INTERFACES)
def shared(request, tmp_path_factory):
    """One store for each interface, in which every test has a namespace of its own."""
    with client_for(request.param, tmp_path_factory.mktemp("graph") / "data") as client:
        yield client


@pytest.fixture
def ns():
    return {"namespace": next(_names)}


@pytest.fixture(scope="module")
def clocked(tmp_path_factory):
    with StoppedStore(tmp_path_factory.mktemp("clocked") / "data") as client:
        yield client
