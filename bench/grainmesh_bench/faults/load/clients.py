"""Runs the workers, the agents and the watchers, and gathers the history."""

import itertools
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from typing import Self

import grainmesh
from grainmesh_api.channel import Channel
from grainmesh_api.slots import SLOTS, slot_of
from grainmesh_bench.faults.fleet_history import Fleet
from grainmesh_bench.faults.history import History, Record, Violated, now_ms
from grainmesh_bench.faults.load import ending, fleet_ending
from grainmesh_bench.faults.load.agent import Agent, Hall
from grainmesh_bench.faults.load.routes import BEAT_S, Routes
from grainmesh_bench.faults.load.watcher import Watcher, through_sdk, through_stream
from grainmesh_bench.faults.load.worker import Board, Worker
from grainmesh_bench.faults.rig.cluster import RiggedCluster
from grainmesh_bench.scratch import TimedOut, wait_for

_NAMESPACES = 8
_WORKERS_A_NAMESPACE = 8
_FLEETS = 2
_AGENTS_A_FLEET = 6
_CALLS_A_BURST = 2
_CATCH_UP_S = 20.0


def _spread_names(stem: str, count: int) -> list[str]:
    """One in each equal range of slots, so that a balanced cluster has as many in each cell."""
    names = (f"{stem}-{number}" for number in itertools.count())
    return [next(n for n in names if slot_of(n) * count // SLOTS == i) for i in range(count)]


NAMESPACES = _spread_names("faults", _NAMESPACES)
FLEETS = _spread_names("fleet", _FLEETS)


class Clients:
    """A context manager."""

    def __init__(self, cluster: RiggedCluster, seed: int) -> None:
        self._cluster = cluster
        self._boards = boards = [Board(name) for name in NAMESPACES]
        self._halls = [Hall(name) for name in FLEETS]
        self._resting, self._closed = threading.Event(), threading.Event()
        self._stack = stack = ExitStack()
        count = _NAMESPACES * (_WORKERS_A_NAMESPACE + 1) + _FLEETS * _AGENTS_A_FLEET
        threads = stack.enter_context(ThreadPoolExecutor(count))
        routes = Routes(cluster, stack)
        sources = {name: through_sdk(client) for name, client in routes.shared.items()}
        sources["a stream"] = through_stream(stack.enter_context(closing(Channel(cluster.address))))
        self._watchers = [
            Watcher(name, namespace, sources[name])
            for namespace, name in zip(NAMESPACES, itertools.cycle(sources))
        ]
        self._watching = [threads.submit(w.run, self._closed) for w in self._watchers]
        self._working: list[Future[None]] = [
            threads.submit(self._work, Worker(f"w{i}x{n}", seed, board, boards[i - 1], routes))
            for i, board in enumerate(boards)
            for n in range(_WORKERS_A_NAMESPACE)
        ]
        self._working += [
            threads.submit(self._work, Agent(f"a{i}x{n}", seed, hall, routes))
            for i, hall in enumerate(self._halls)
            for n in range(_AGENTS_A_FLEET)
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resting.set()
        self._closed.set()
        self._stack.close()

    def _work(self, worker: Worker | Agent) -> None:
        while not self._resting.wait(BEAT_S - time.monotonic() % BEAT_S):
            for _ in range(_CALLS_A_BURST):
                if not self._resting.is_set():
                    worker.step()

    def operations(self) -> int:
        """How many had a definite outcome. Raises what has stopped a client, if anything has."""
        for future in (*self._working, *self._watching):
            if future.done() and (error := future.exception()):
                raise Violated("client stopped", "the SDK", repr(error)) from error
        return sum(op.outcome != "unknown" for board in self._boards for op in board.operations)

    def rest(self) -> History:
        """Stops the workers. The history lacks its ending until `complete` has read that."""
        self._resting.set()
        for future in self._working:
            future.exception()
        records = {b.namespace: Record(b.operations, {}, [], {}) for b in self._boards}
        for watcher in self._watchers:
            records[watcher.namespace].streams[watcher.name] = watcher.stream
        fleets = {hall.namespace: Fleet(hall.calls, [], {}) for hall in self._halls}
        return History(records, [], now_ms(), fleets)

    def complete(self, history: History) -> None:
        # First, because it logs an entry in each cell, behind any write that is still on its way.
        history.replicas = ending.verify_replicas(self._cluster)
        with (
            grainmesh.connect(self._cluster.address) as db,
            ThreadPoolExecutor(_NAMESPACES) as pool,
        ):

            def read(namespace: str, record: Record) -> None:
                record.journal = ending.read_journal(self._cluster, namespace)
                record.held = ending.read_held(db, namespace)
                [stream] = record.streams.values()
                with suppress(TimedOut):  # the checker reports what is missing
                    wait_for("a watcher", lambda: len(stream) >= len(record.journal), _CATCH_UP_S)

            list(pool.map(read, history.namespaces, history.namespaces.values()))
            for name, fleet in history.fleets.items():
                fleet_ending.await_timers(db, name)
                journal = ending.read_journal(self._cluster, name)
                fleet.grains = fleet_ending.read_grains(db, name, journal)
                fleet.ballots = fleet_ending.read_ballots(db, name)
        history.ended_ms = now_ms()
