"""Starts the client processes, gathers what they tell, and sees each of them to its end."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

import msgspec

from grainmesh import Error
from grainmesh_bench.load import protocol
from grainmesh_bench.load.protocol import Done, Failed, Message, Preloaded, Tick

Listener = Callable[[Preloaded | Tick], None]

_CLIENT = (sys.executable, "-P", "-m", "grainmesh_bench.load.client")
_STOP_S = 5.0
_DECODER: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)


class Fleet:
    """An async context manager."""

    def __init__(self) -> None:
        self._processes: list[Process] = []
        self.stopped = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop()
        for process in self._processes:
            assert process.stdout
            await process.stdout.read()  # a full pipe would keep it from ending
            await process.wait()

    async def start(self, count: int) -> None:
        # NumPy's idle threads spin, which would count as the client's own work.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        while len(self._processes) < count and not self.stopped:
            # In a session of its own, so that Ctrl-C reaches only us and we stop it in order.
            process = await asyncio.create_subprocess_exec(
                *_CLIENT,
                stdin=PIPE,
                stdout=PIPE,
                env=environment,
                limit=protocol.MAX_LINE_BYTES,
                start_new_session=True,
            )
            self._processes.append(process)

    def stop(self) -> None:
        """Each process tells what it has so far and ends, or else is killed."""
        self.stopped = True
        for process in self._processes:
            assert process.stdin
            process.stdin.close()
            asyncio.get_running_loop().call_later(_STOP_S, _kill, process)

    async def order(self, orders: Sequence[msgspec.Struct], listener: Listener) -> list[Done]:
        """Gives each process its order, and returns when all are done, or have been stopped."""
        if self.stopped:
            return []
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [
                    group.create_task(self._follow(process, order, listener))
                    for process, order in zip(self._processes, orders, strict=True)
                ]
        except* Error as failures:
            raise failures.exceptions[0] from None
        return [done for task in tasks if (done := task.result())]

    async def _follow(
        self, process: Process, order: msgspec.Struct, listener: Listener
    ) -> Done | None:
        assert process.stdin and process.stdout
        process.stdin.write(protocol.line(order))
        while (line := await process.stdout.readline()).endswith(b"\n"):
            match message := _DECODER.decode(line):
                case Done():
                    return message
                case Failed(cause):
                    raise Error(cause)
                case _:
                    listener(message)
        if self.stopped:
            return None
        raise Error(f"client process {process.pid} ended with status {await process.wait()}")


def _kill(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
