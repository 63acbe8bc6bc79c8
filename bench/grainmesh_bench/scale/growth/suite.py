"""Grows each shape of store in a process of its own, kills that, and reopens what it left."""

import multiprocessing
import signal
import statistics
import time
from collections.abc import Collection, Generator, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import msgspec

import grainmesh
from grainmesh import Error
from grainmesh_bench.scale import processes
from grainmesh_bench.scale.corpus import Question, expect_grains
from grainmesh_bench.scale.figures import Figure
from grainmesh_bench.scale.growth import transfers
from grainmesh_bench.scale.growth.loading import Loader, Plan
from grainmesh_bench.scale.processes import Command, scratch_folder, serving

REOPEN_S = 2
HELP_S = 0.3

_HELP_RUNS = 5


def _hold_store(parent: Connection, folder: Path, shape: str, plan: Plan) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process
    with grainmesh.open(folder, embedder="none") as db:
        try:
            loader = Loader(db, shape, plan)
            for figure in loader.figures():
                parent.send(figure)
            parent.send(loader.write_last())
        except Error as error:
            parent.send(str(error))
        parent.poll(None)


def _grow_and_kill(folder: Path, shape: str, plan: Plan) -> Generator[Figure, None, Question]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=_hold_store, args=(theirs, folder, shape, plan))
    with theirs:
        child.start()
    try:
        while isinstance(message := ours.recv(), Figure):
            yield message
    except EOFError:
        raise Error("the process that held the store has died") from None
    finally:
        assert child.pid
        processes.kill(child.pid)
        child.join()
        ours.close()
    if not isinstance(message, Question):
        raise Error(message)
    return message


def _reopen(after: str, folder: Path, last: Question, grains: int) -> Iterator[Figure]:
    """From starting `grainmesh serve` until it finds, by keyword, the last grain written."""
    started = time.perf_counter()
    with serving(folder) as server, grainmesh.connect(server.address) as db:
        found = last.ask(db)
        spent_s = time.perf_counter() - started
        cpu_s = processes.cpu_s(processes.family(server.pid))
        if not last.is_answered_by(found):
            raise Error(f"after {after}, recall does not find the last grain written")
        expect_grains(f"the store after {after}", sum(n.grains for n in db.namespaces()), grains)
    yield Figure(f"start to first recall after {after}", spent_s, "s", under=REOPEN_S)
    yield Figure(f"start to first recall after {after}, CPU", cpu_s, "s")


def _of_shape(shape: str, plan: Plan, with_files: bool, parent: Path | None) -> Iterator[Figure]:
    with scratch_folder(parent) as scratch:
        store = scratch / "store"
        last = yield from _grow_and_kill(store, shape, plan)
        for after in ("SIGKILL", "a clean close"):
            yield from _reopen(after, store, last, plan.total)
        if with_files:
            yield from transfers.figures(store, plan.total, plan.small, scratch)


def _help_s() -> float:
    started = time.perf_counter()
    with Command("--help") as command:
        if b"recall" not in command.output():
            raise Error("`grainmesh --help` does not list the commands")
    return time.perf_counter() - started


def run(
    plan: Plan, shapes: Collection[str], with_files: bool, parent: Path | None
) -> Iterator[Figure]:
    """Only the first shape's store is exported and imported."""
    median_s = statistics.median(_help_s() for _ in range(_HELP_RUNS))
    yield Figure("grainmesh --help", median_s, "s", under=HELP_S)
    for number, shape in enumerate(dict.fromkeys(shapes)):
        for figure in _of_shape(shape, plan, with_files and number == 0, parent):
            yield msgspec.structs.replace(figure, name=f"{shape}: {figure.name}")
