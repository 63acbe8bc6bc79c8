from itertools import count

import pytest

from tests.support.clients import INTERFACES, client_for

_numbers = count()


class Within:
    """A client whose every call goes to one namespace, so that tests can share a store."""

    def __init__(self, part, namespace):
        self._part, self.namespace = part, namespace

    def __getattr__(self, name):
        return Within(getattr(self._part, name), self.namespace)

    def __call__(self, *args, **kwargs):
        return self._part(*args, **{"namespace": self.namespace} | kwargs)


@pytest.fixture(scope="module", params=INTERFACES)
def shared(request, tmp_path_factory):
    with client_for(request.param, tmp_path_factory.mktemp("shared") / "data") as client:
        yield client


@pytest.fixture
def db(shared):
    """An empty namespace, through each interface in turn."""
    return Within(shared, f"test-{next(_numbers)}")
