import itertools

import pytest

import grainmesh
from tests.support.browser import chromium, watched_page
from tests.support.web import web_server

_numbers = itertools.count()


# No wider than a module: while Playwright is open, its event loop keeps others off the thread.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    with web_server(tmp_path_factory.mktemp("console")) as served:
        yield served


@pytest.fixture(scope="module")
def db(web):
    with grainmesh.connect(web.address) as client:
        yield client


@pytest.fixture
def ns():
    return f"team/{next(_numbers)}"


@pytest.fixture
def page(browser, web):
    with watched_page(browser, web.url) as opened:
        yield opened
