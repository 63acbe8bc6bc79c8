import shutil
from typing import NamedTuple

import pytest

import grainmesh
from tests.support.backups import backup, furnish, observed

NAMES = ("default", "équipe/β")


class Sample(NamedTuple):
    store: object
    saved: object
    furnished: dict
    seen: dict


@pytest.fixture(scope="package")
def sample(tmp_path_factory):
    """A closed store and its backup, which no test may change."""
    folder = tmp_path_factory.mktemp("sample")
    with grainmesh.open(folder / "store", embedder="none") as db:
        furnished = {name: furnish(db, name) for name in NAMES}
        seen = {name: observed(db, name, furnished[name]) for name in NAMES}
    backup(folder / "saved", "--data", folder / "store").ok()
    return Sample(folder / "store", folder / "saved", furnished, seen)


@pytest.fixture
def saved(sample, tmp_path):
    """A copy of that backup."""
    return shutil.copytree(sample.saved, tmp_path / "saved")
