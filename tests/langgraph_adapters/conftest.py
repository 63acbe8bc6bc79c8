import itertools

import pytest

from tests.support.clients import client_for

_numbers = itertools.count()


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2", "LANGSMITH_TRACING_V2"):
        monkeypatch.setenv(name, "false")


@pytest.fixture(scope="module", params=["embedded", "server"])
def shared(request, tmp_path_factory):
    """One store for a module, in which each test has a namespace of its own."""
    with client_for(request.param, tmp_path_factory.mktemp("shared")) as db:
        yield db


@pytest.fixture
def space():
    return f"space{next(_numbers)}"
