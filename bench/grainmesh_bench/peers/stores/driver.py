"""Runs one store in this process, and times the calls that arrive on a connection."""

import asyncio
import gc
import importlib
import inspect
import sys
import time
from array import array
from multiprocessing.connection import Connection
from typing import Any

from .adapter import Adapter, Place

_WRITES = ("add", "add_batch")


def _native(store: Adapter, value: Any) -> Any:
    if isinstance(value, array):
        return store.native(value)
    if isinstance(value, list) and isinstance(value[0], array):
        return [store.native(vector) for vector in value]
    return value


async def _timed(
    store: Adapter, method: str, inputs: list[tuple[Any, ...]], limit_s: float
) -> tuple[list[float], list[Any]]:
    """Each call's seconds and answer, until the inputs or the time are used up."""
    call = getattr(store, method)
    is_async = inspect.iscoroutinefunction(call)
    seconds, answers, spent_s = [], [], 0.0
    gc.freeze()  # or collecting the benchmark's own data would count against the store
    for given in inputs:
        arguments = [_native(store, value) for value in given]
        started = time.perf_counter()
        answer = await call(*arguments) if is_async else call(*arguments)
        seconds.append(time.perf_counter() - started)
        answers.append(answer if method in _WRITES else [store.identify(r) for r in answer])
        spent_s += seconds[-1]
        if spent_s > limit_s:
            break
    gc.unfreeze()
    return seconds, answers


async def _serve(adapter: str, connection: Connection) -> None:
    store: Adapter = importlib.import_module(f".{adapter}", __package__).Store()
    await store.open(Place(*connection.recv()))
    try:
        connection.send(None)
        while request := connection.recv():
            connection.send(await _timed(store, *request))
    finally:
        await store.close()
    connection.send(None)


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1], Connection(int(sys.argv[2]))))
