"""Calls from plain generated stubs to one `grainmesh serve`, beside an empty echo server."""

import asyncio
import sys
from contextlib import AsyncExitStack
from typing import Any

import grpc

import grainmesh
from grainmesh_api.v1 import grain_pb2, service_pb2, service_pb2_grpc, value_pb2
from grainmesh_bench.peers import echo
from grainmesh_bench.peers.children import serving
from grainmesh_bench.peers.corpus import Corpus, are_stored, shares_a_word
from grainmesh_bench.peers.plan import Plan
from grainmesh_bench.peers.report import Sheet
from grainmesh_bench.peers.rounds import DIRECT, Work, in_turns, rate
from grainmesh_bench.peers.targets import ECHO, OURS
from grainmesh_bench.workload import Sample
from grainmesh_router.local.processes import GRAINMESH

_ECHO_THREADS = {"asyncio": 0, "1 thread": 1, "4 threads": 4}


def _add_request(sample: Sample) -> service_pb2.AddRequest:
    fields = sample.fields
    if sample.grain_type == "event":
        event = grain_pb2.Event(content=fields["content"])
        grain = grain_pb2.Grain(created_at=fields["created_at"], event=event)
    else:
        grain = grain_pb2.Grain(
            created_at=fields["created_at"],
            subject=fields["subject"],
            relation=fields["relation"],
            object=value_pb2.Value(string_value=fields["object"]),
            belief=grain_pb2.Belief(),
        )
    return service_pb2.AddRequest(namespace=sample.namespace, grain=grain)


def _text(grain: grain_pb2.Grain) -> str:
    return grain.event.content or f"{grain.relation} {grain.object.string_value}"


def _ours(
    corpus: Corpus, hashes: list[str], db: grainmesh.Client, channel: Any, concurrent: bool
) -> dict[str, Work[Any]]:
    stub, samples = service_pb2_grpc.MemoryServiceStub(channel), corpus.samples

    def question() -> tuple[str, str]:
        sample = samples[corpus.pick()]
        return sample.namespace, corpus.workload.query(sample)

    def is_answered(query: str, reply: service_pb2.RecallResponse) -> bool:
        return bool(reply.hits) and shares_a_word(query, _text(reply.hits[0].grain.grain))

    def is_grain(at: int, reply: service_pb2.GetResponse) -> bool:
        return _text(reply.grain.grain) == _text(_add_request(samples[at]).grain)

    # Adds go first, so that any work which they leave behind falls in a turn of ours.
    return {
        "add": Work(
            "Add",
            corpus.fresh,
            lambda sample: stub.Add(_add_request(sample)),
            lambda answers: are_stored(db, ((sample, reply.hash) for sample, reply in answers)),
            concurrent,
        ),
        "get": Work(
            "Get",
            corpus.pick,
            lambda i: stub.Get(
                service_pb2.GetRequest(namespace=samples[i].namespace, hash=hashes[i])
            ),
            lambda answers: all(is_grain(at, reply) for at, reply in answers),
            concurrent,
        ),
        "recall": Work(
            "Recall",
            question,
            lambda q: stub.Recall(service_pb2.RecallRequest(namespace=q[0], query=q[1], k=10)),
            lambda answers: all(is_answered(q[1], reply) for q, reply in answers),
            concurrent,
        ),
    }


def _echo(corpus: Corpus, channel: Any, concurrent: bool) -> Work[bytes]:
    """Neither end builds or parses a message, so this is the cost of the call alone."""
    request = _add_request(corpus.samples[0]).SerializeToString()
    return Work(
        "the echo server",
        lambda: request,
        channel.unary_unary(echo.METHOD),
        lambda answers: all(sent == back for sent, back in answers),
        concurrent,
    )


async def _measure(plan: Plan, sheet: Sheet) -> None:
    corpus = Corpus(plan)
    async with AsyncExitStack() as stack:

        async def channel(address: str, concurrent: bool) -> Any:
            if concurrent:
                return await stack.enter_async_context(grpc.aio.insecure_channel(address, DIRECT))
            return stack.enter_context(grpc.insecure_channel(address, DIRECT))

        folder = stack.enter_context(plan.folder())
        serve = [*GRAINMESH, "serve", f"--data={folder}", "--port=0", "--embedder=none"]
        address = stack.enter_context(serving(serve))
        echoes = {
            setting: stack.enter_context(serving([sys.executable, "-m", echo.__name__, threads]))
            for setting, threads in _ECHO_THREADS.items()
            if ECHO in plan.peers
        }
        db = stack.enter_context(grainmesh.connect(address))
        hashes = corpus.load(db)
        for mode, concurrent in (("single", False), ("concurrent", True)):
            every = _ours(corpus, hashes, db, await channel(address, concurrent), concurrent)
            ours = {r: w for c, w in every.items() if (r := f"unary.{c}.{mode}") in plan.rows}
            if not ours:
                continue
            plan.say(f"unary: {mode} calls")
            bare = [
                _echo(corpus, await channel(a, concurrent), concurrent) for a in echoes.values()
            ]
            rounds = await in_turns(plan, [*ours.values(), *bare], plan.seconds)
            for row, own in zip(ours, rounds, strict=False):
                sheet.record(row, OURS, rate(own))
                for setting, theirs in zip(echoes, rounds[len(ours) :], strict=True):
                    sheet.record(row, ECHO, rate(theirs, setting))


def run(plan: Plan, sheet: Sheet) -> None:
    asyncio.run(_measure(plan, sheet))
