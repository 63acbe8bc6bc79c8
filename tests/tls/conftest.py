import pytest

from grainmesh.remote import policy
from tests.support.certificates import Secrets


@pytest.fixture
def secrets(tmp_path):
    return Secrets.made_in(tmp_path / "secrets")


@pytest.fixture
def impatient(monkeypatch):
    """A client reports the first failure of a server that has never answered."""
    monkeypatch.setattr(policy, "_FIRST_CONTACT_S", 0)
