import itertools

import pytest

from tests.support.web import web_server

_numbers = itertools.count()


@pytest.fixture(scope="package")
def web(tmp_path_factory):
    with web_server(tmp_path_factory.mktemp("web")) as served:
        yield served


@pytest.fixture
def ns():
    return f"ns{next(_numbers)}"
