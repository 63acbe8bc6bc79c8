"""The store to load: the one that was named, or a scratch one that ends with the run."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import asdict

import grainmesh
from grainmesh_bench.load.plan import Target
from grainmesh_bench.load.protocol import Access
from grainmesh_bench.scratch import REPLICAS, ScratchCluster
from grainmesh_bench.workload import DIMENSIONS
from grainmesh_router.local import layout as layouts
from grainmesh_router.local.processes import GRAINMESH, child_environment

_STOP_S = 20.0
_READY = "listening on "


@contextmanager
def _scratch_server() -> Iterator[str]:
    with (
        tempfile.TemporaryDirectory(prefix="grainmesh-bench-") as folder,
        subprocess.Popen(
            [*GRAINMESH, "serve", f"--data={Path(folder, 'data')}", "--port=0", "--embedder=none"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            env=child_environment(),
            start_new_session=True,  # so that Ctrl-C does not stop it under the clients
        ) as server,
    ):
        try:
            assert server.stdout
            if not (line := server.stdout.readline()).startswith(_READY):
                raise grainmesh.Unavailable("the scratch server did not start")
            yield line.removeprefix(_READY).strip()
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(_STOP_S)
            server.kill()


@contextmanager
def opened(
    addresses: list[str] | None, access: Access, cells: int | None, timeout_s: float
) -> Iterator[tuple[Target, grainmesh.Client]]:
    with ExitStack() as stack:
        if addresses:
            db = stack.enter_context(
                grainmesh.connect(addresses, timeout=timeout_s, **asdict(access))
            )
            yield _given(addresses, db), db
            return
        if cells:
            cluster = stack.enter_context(ScratchCluster(layouts.new_layout(cells, REPLICAS)))
            cluster.up()
            target = Target([cluster.address], "scratch cluster", None, DIMENSIONS)
        else:
            address = stack.enter_context(_scratch_server())
            target = Target([address], "scratch server", None, DIMENSIONS)
        yield target, stack.enter_context(grainmesh.connect(target.addresses, timeout=timeout_s))


def _given(addresses: list[str], db: grainmesh.Client) -> Target:
    """A store without vectors is sent none, since the first would fix their size for everyone."""
    store = db.describe()
    if store.embedder == "none":
        return Target(addresses, "given", None, store.dimensions)
    return Target(addresses, "given", store.embedder, 0)
