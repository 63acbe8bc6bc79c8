"""Embedded Qdrant. Edge holds the GIL in every call, so it runs in a worker process."""

import contextlib
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from grainmesh_api.errors import Unavailable
from grainmesh_node.vectors import edge_manifest, edge_pipe
from grainmesh_node.vectors.engine import Point

# A worker that is silent for this long is taken for hung, and killed.
_TIMEOUT_S = 120.0
# Searches get a turn between the parts of a large update.
_POINTS_PER_CALL = 512


class EdgeEngine:
    """An `Engine` in `folder`, which it owns. `bookmark` or `reset` opens it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._worker: _Worker | None = None
        self._closed = False
        self._lifecycle = threading.Lock()

    @property
    def worker_pid(self) -> int | None:
        """The process id of the latest worker, if one was started and not stopped."""
        return self._worker.pid if self._worker else None

    def bookmark(self) -> bytes | None:
        with self._lifecycle:
            found: bytes | None = None
            if self._worker:
                with contextlib.suppress(Unavailable):
                    return cast(bytes | None, self._worker.call("bookmark"))
                self._stop()
            if self._folder.is_dir():
                worker = self._start()
                # Damaged files can crash Edge, so a death while loading also means no index.
                with contextlib.suppress(Unavailable):
                    found = worker.call("load")
                if found is None:
                    self._stop()
            return found

    def reset(self, dimensions: int) -> None:
        with self._lifecycle:
            self._stop()
            self._start().call("create", dimensions)

    def drop(self) -> None:
        with self._lifecycle:
            self._stop()
            if self._folder.is_dir():
                self._start().call("empty")
                self._stop()

    def update(self, upserts: Sequence[Point], deletes: Sequence[bytes]) -> None:
        worker = self._running()
        for at in range(0, len(deletes), _POINTS_PER_CALL):
            worker.call("delete", list(deletes[at : at + _POINTS_PER_CALL]))
        for at in range(0, len(upserts), _POINTS_PER_CALL):
            worker.call("upsert", [tuple(point) for point in upserts[at : at + _POINTS_PER_CALL]])

    def search(
        self, tenants: Sequence[str], vector: bytes, limit: int, among: Sequence[bytes] | None
    ) -> list[tuple[bytes, float]]:
        hits: list[tuple[bytes, float]] = self._running().call(
            "search", list(tenants), vector, limit, None if among is None else list(among)
        )
        return hits

    def prepare_save(self) -> None:
        # The second pass writes what came during the first. Compaction may remove a file.
        try:
            for _ in range(2):
                with contextlib.suppress(FileNotFoundError):
                    edge_manifest.write_back(self._folder)
        except OSError as error:
            self._running().stop()
            raise Unavailable(f"cannot write the vector index: {error}") from error

    def save(self, bookmark: bytes) -> None:
        self._running().call("save", bookmark)

    def close(self) -> None:
        with self._lifecycle:
            self._closed = True
            if self._worker:
                with contextlib.suppress(Unavailable):
                    self._worker.call("close")
            self._stop()

    def _running(self) -> _Worker:
        worker = self._worker
        if worker is None:
            raise Unavailable("the vector index is not open")
        return worker

    def _start(self) -> _Worker:
        if self._closed:
            raise Unavailable("the vector index is closed")
        try:
            self._worker = _Worker(self._folder)
        except OSError as error:
            raise Unavailable(f"cannot start the vector index's process: {error}") from error
        try:
            self._worker.call("lock")
        except BaseException:
            self._stop()
            raise
        return self._worker

    def _stop(self) -> None:
        if self._worker:
            self._worker.stop()
            self._worker = None


class _Worker:
    """One worker process, taking one call at a time. Once it has failed it stays failed."""

    def __init__(self, folder: Path) -> None:
        self._process, self._pipe = edge_pipe.start(
            "grainmesh_node.vectors.edge_worker",
            str(folder),
            str(os.getpid()),
            timeout_s=_TIMEOUT_S,
        )
        self.pid = self._process.pid
        self._turn = threading.Lock()

    def call(self, *request: Any) -> Any:
        with self._turn:
            if self._process.returncode is not None:
                raise Unavailable("the vector index's process has stopped")
            try:
                self._pipe.send(request)
                failure, result = self._pipe.receive()
            except OSError as error:
                self._kill()
                raise Unavailable(f"the vector index's process has stopped: {error}") from error
            except BaseException:
                # After Ctrl-C, the unread reply would be taken for that of the next call.
                self._kill()
                raise
            if failure is None:
                return result
            if request[0] != "search":
                self._kill()  # It is exiting, and the next call must know.
            raise Unavailable(f"the vector index failed: {failure}")

    def stop(self) -> None:
        with self._turn:
            self._kill()

    def _kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()
