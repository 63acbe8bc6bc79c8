"""The SDK, with a server."""

from collections.abc import Iterator
from contextlib import contextmanager

import grainmesh
from grainmesh_bench.interfaces.scene import Caller, Scene
from grainmesh_bench.interfaces.through.embedded import SdkCaller


@contextmanager
def connect(scene: Scene) -> Iterator[Caller]:
    with grainmesh.connect(scene.server.address) as db:
        yield SdkCaller(db)
