import pytest

import grainmesh
from grainmesh.files import import_file


@pytest.fixture
def load(embedded, tmp_path):
    """Imports these bytes into `embedded`, as a file with this extension."""

    def load(extension, data, **options):
        path = tmp_path / f"given{extension}"
        path.write_bytes(data)
        return import_file(embedded, path, **options)

    return load


@pytest.fixture
def refusal(load, embedded):
    """The message with which a file is refused, having written nothing."""

    def refusal(extension, data, **options):
        before = embedded.namespaces()
        with pytest.raises(grainmesh.InvalidArgument) as raised:
            load(extension, data, **options)
        assert embedded.namespaces() == before
        return str(raised.value)

    return refusal


@pytest.fixture
def other(tmp_path):
    with grainmesh.open(tmp_path / "other", embedder="none") as client:
        yield client
