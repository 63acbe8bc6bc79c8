import pytest

from tests.support.clocks import timed


@pytest.fixture
def store(tmp_path):
    with timed(tmp_path / "data") as opened:
        yield opened
