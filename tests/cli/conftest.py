import pytest

from grainmesh_router.standalone import serve
from tests.support.processes import run_here


@pytest.fixture(params=["--data", "--server"])
def cli(request, tmp_path):
    """Runs a command on one store without an embedder, as a folder and then through a server."""
    folder = tmp_path / "data"

    def on(*store):
        return lambda *args, **options: run_here(*args, *store, **options)

    if request.param == "--data":
        yield on("--data", folder, "--embedder", "none")
    else:
        with serve(folder, port=0, embedder="none") as address:
            yield on("--server", address)
