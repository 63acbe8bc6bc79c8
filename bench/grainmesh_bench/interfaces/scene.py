"""What the module of an interface is given, and what it gives back."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

from grainmesh_api.addresses import Address
from grainmesh_bench.peers.children import serving
from grainmesh_router.local.layout import Layout
from grainmesh_router.local.processes import GRAINMESH

HITS = 10


class Size(NamedTuple):
    name: str
    words: int  # of an event
    batch: int  # events


SIZES = (Size("small", 25, 100), Size("large", 10_000, 10))


class Caller(Protocol):
    """Stores texts as the content of events. Each answer has addresses or texts, to be checked."""

    def add(self, namespace: str, text: str) -> str: ...

    def batch(self, namespace: str, texts: list[str]) -> Sequence[str]: ...

    def recall(self, namespace: str, query: str) -> Sequence[str]:
        """The content of the best `HITS` events."""


class Served(NamedTuple):
    address: str
    url: str


class Scene:
    def __init__(self, folder: Path, rounds: int, seed: int, stack: ExitStack) -> None:
        self.folder = folder  # each module keeps its files under its own name
        self.rounds = rounds
        self.seed = seed
        self._stack = stack

    @cached_property
    def server(self) -> Served:
        """One `grainmesh serve` process without an embedder, for all that want one."""
        http = Address("127.0.0.1", Layout("", {}).free_port())
        options = ("--port=0", f"--http-port={http.port}", "--embedder=none")
        command = [*GRAINMESH, "serve", "--data", self.folder / "served", *options]
        return Served(self._stack.enter_context(serving(command)), f"http://{http}")
