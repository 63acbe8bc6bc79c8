"""A client process. The command starts it with `python -m`, and speaks `protocol` with it."""

import asyncio
import gc
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress

import msgspec
from msgspec.structs import asdict

from grainmesh import Error, aio
from grainmesh_bench.load import protocol
from grainmesh_bench.load.agents import Agents
from grainmesh_bench.load.calls import Call, Calls
from grainmesh_bench.load.checks import WrongAnswer
from grainmesh_bench.load.protocol import Assignment, Done, Failed, Message, Preloaded, Stage

_PRELOADERS = 4


def _tell(message: Message) -> None:
    with suppress(BrokenPipeError):  # the command is gone, and the end of input comes next
        sys.stdout.buffer.write(protocol.line(message))
        sys.stdout.buffer.flush()


@contextmanager
def _ending_in_done(calls: Calls) -> Iterator[None]:
    began, cpu_before = time.monotonic(), time.process_time()

    def done() -> Done:
        stored = [ledger.stored for ledger in calls.ledgers]
        unsure = [ledger.unsure for ledger in calls.ledgers]
        return Done(time.monotonic() - began, time.process_time() - cpu_before, stored, unsure)

    try:
        yield
    except asyncio.CancelledError:
        _tell(done())
        raise
    _tell(done())


async def _preload(db: aio.Client, batches: Iterator[Call]) -> None:
    for batch in batches:
        addresses = await batch.send(db, namespace=batch.namespace)
        batch.settle(addresses)
        _tell(Preloaded(len(addresses)))


async def _prepare(assignment: Assignment, calls: Calls, clients: Sequence[aio.Client]) -> None:
    db, batches = clients[0], calls.preload()
    async with asyncio.TaskGroup() as preloaders:
        for _ in range(_PRELOADERS):
            preloaders.create_task(_preload(db, batches))
    if assignment.target.embedder:
        for namespace in assignment.namespaces:
            await db.flush(namespace=namespace)
    for client in clients:
        await client.describe()  # connects, which no timed call should wait for
    # Otherwise each full collection walks the ledgers, and its pause shows as the store's latency.
    gc.freeze()


async def _follow(assignment: Assignment, stages: asyncio.Queue[Stage]) -> None:
    plan, calls = assignment.plan, Calls(assignment)
    async with AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(
                aio.connect(
                    assignment.target.addresses, timeout=plan.timeout_s, **asdict(assignment.access)
                )
            )
            for _ in range(plan.share(plan.connections, assignment.process))
        ]
        try:
            with _ending_in_done(calls):
                await _prepare(assignment, calls, clients)
        except* (Error, WrongAnswer) as failures:
            _tell(Failed(f"the preload failed: {failures.exceptions[0]}"))
        while True:
            stage = await stages.get()
            with _ending_in_done(calls):
                await Agents(assignment, stage, calls, _tell).run(clients)


async def _main() -> None:
    orders = asyncio.StreamReader(protocol.MAX_LINE_BYTES)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(orders), sys.stdin
    )
    if not (first := await orders.readline()).endswith(b"\n"):
        return
    stages: asyncio.Queue[Stage] = asyncio.Queue(1)
    async with asyncio.TaskGroup() as tasks:
        following = tasks.create_task(_follow(msgspec.json.decode(first, type=Assignment), stages))
        async for order in orders:
            await stages.put(msgspec.json.decode(order, type=Stage))
        following.cancel()


if __name__ == "__main__":
    asyncio.run(_main())
