"""Whether `grainmesh export` and `import` stream: their memory must not follow the file's size."""

import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import grainmesh
from grainmesh_bench.scale.corpus import expect_grains
from grainmesh_bench.scale.figures import NODE_MEMORY_MB, Figure
from grainmesh_bench.scale.processes import Command, Peak, Server, serving

MEMORY_RISE = 1.5

_COUNTED_AS = {"export": "grains", "import": "added"}


def _transfer(verb: str, file: Path, server: Server, grains: int) -> list[Figure]:
    """It goes through a server, so that the command's memory and the store's can be told apart."""
    started = time.perf_counter()
    with (
        Command(verb, file, "--server", server.address, "--json") as command,
        Peak(command.process.pid) as own,
        Peak(server.pid) as served,
    ):
        expect_grains(f"the {verb}'s report", command.report()[_COUNTED_AS[verb]], grains)
    rate = grains / (time.perf_counter() - started)
    with grainmesh.connect(server.address) as db:
        expect_grains("the store", sum(found.grains for found in db.namespaces()), grains)
    name = f"{verb} of {grains:,}"
    return [
        Figure(f"{name}, the command's peak memory", own.mb, "MB"),
        Figure(f"{name}, the server's peak memory", served.mb, "MB", under=NODE_MEMORY_MB),
        Figure(name, rate, "grains/s"),
    ]


def figures(store: Path, grains: int, fewer: int, scratch: Path) -> Iterator[Figure]:
    """Exports a store and imports it into a new one, and does the same with its first lines."""
    whole, part = scratch / "whole.jsonl", scratch / "part.jsonl"
    with serving(store) as server:
        yield from (large_export := _transfer("export", whole, server, grains))
    with whole.open("rb") as lines, part.open("wb") as file:
        file.writelines(islice(lines, fewer))
    with serving(scratch / "part") as server:
        yield from (small_import := _transfer("import", part, server, fewer))
        yield from (small_export := _transfer("export", part, server, fewer))
    with serving(scratch / "whole") as server:
        yield from (large_import := _transfer("import", whole, server, grains))
    for verb, small, large in (
        ("export", small_export, large_export),
        ("import", small_import, large_import),
    ):
        rise = large[0].value / small[0].value
        yield Figure(f"{verb}, rise of the command's memory", rise, "times", under=MEMORY_RISE)
